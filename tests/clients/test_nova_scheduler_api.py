"""Nova's own RPC client calls our scheduler over RabbitMQ, at every version."""

import json
import sys
from pathlib import Path

from kilonova.testing.server import run

from tests.integration.deployments import Deployment
from tests.support.clouds import host


def test_every_version_is_answered_in_the_shape_that_nova_expects(
    services, transport_url, postgresql
):
    database_url = postgresql.create_database()
    deployment = Deployment(
        services, transport_url, database_url, DEFAULT={"debug": True, "service_down_time": 3600}
    )
    scheduler = deployment.up([host("a", 64), host("b"), host("c")], only="scheduler")
    caller = Path(__file__).with_name("nova_caller.py")
    seen = json.loads(
        run(
            [sys.executable, "-P", "-W", "ignore", caller, transport_url], cwd=services.folder
        ).splitlines()[-1]
    )

    assert seen.pop("ping") == {"service": "scheduler", "arg": "hello"}
    assert len(seen) == 6
    for answers in seen.values():
        assert sorted(answers["hosts"]) == ["a", "b", "c"]
        assert answers["refusal"].startswith("No valid host was found. All 3 hosts were ruled out")
    # Only 4.4 and 4.5 name their instances, so only they claim.
    assert int(postgresql.query("SELECT COUNT(*) FROM consumers", database_url)) == 6
    assert scheduler.stop() == 0
    for unwanted in ("live-token", "WARNING", "ERROR"):
        assert unwanted not in scheduler.output()
