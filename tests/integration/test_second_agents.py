"""A second agent, as a real process, on the same state folder and on a copy of it."""

import shutil

from tests.integration.deployments import Deployment
from tests.support.clouds import host


async def test_second_agent_is_refused_and_a_killed_one_returns_at_once(
    services, transport_url, postgresql
):
    deployment = Deployment(services, transport_url, postgresql.create_database())
    deployment.up([], only="conductor,scheduler")
    first = deployment.agent("a")
    shutil.copytree(services.folder / "a", services.folder / "copy")
    own = {"host": "a", "compute_driver": "fake.FakeDriver", "state_path": services.folder / "copy"}
    config = services.config(DEFAULT=deployment.sections["DEFAULT"] | own)
    beside = deployment.agent("a", wait=False)
    copy = services.start("compute", "--config-file", config, wait=False)
    assert (beside.wait(), copy.wait()) == (1, 1)
    assert "kilonova: Another agent is running on" in beside.output()
    assert 'kilonova: Another agent holds the host "a"' in copy.output()

    first.kill()
    assert "fall silent" not in deployment.agent("a").output()
    async with deployment.tenant() as cloud:
        assert (await cloud.build())[0].status == "ACTIVE"


def test_second_up_is_refused_the_simulated_hosts_and_a_killed_one_returns_at_once(
    services, transport_url, postgresql
):
    deployment = Deployment(services, transport_url, postgresql.create_database())
    deployment.up([host("a")], only="conductor")
    up = ("up", "--config-file", deployment.config, "--only", "compute", "--state-dir")
    first = services.start(*up, services.folder / "first")
    second = services.run(*up, services.folder / "second")
    assert second.returncode == 1
    assert f":{services.folder / 'first'}, runs the simulated hosts" in second.stderr
    first.kill()
    assert services.start(*up, services.folder / "first").stop() == 0
