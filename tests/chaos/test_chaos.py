"""A short run on each database. ``python -m tests.chaos`` makes a long one."""

import pytest

from . import journals
from .cluster import FAULTS, Cluster
from .run import run_chaos


@pytest.mark.timeout(600)
@pytest.mark.parametrize("database", ["postgresql", "mariadb"])
async def test_nothing_is_lost_to_any_kind_of_fault(services, rabbitmq, request, database):
    cluster = Cluster(services, rabbitmq, request.getfixturevalue(database), agents=3)
    cluster.start()
    figures = await run_chaos(cluster, operations=150, faults=len(FAULTS), seed=1)
    assert figures["problems"] == []
    assert figures["faults"].keys() == set(FAULTS)
    assert figures["moves"]["completed"] and figures["moves"]["confirmed"]
    assert figures["accepted"].keys() >= {"stop", "rebuild", "shelve"}


def test_second_copy_is_seen_however_briefly_unless_its_host_had_no_power():
    first = [(1.0, "guest", "running"), (5.0, "guest", "stopped")]
    assert not journals.ran_twice({"a": first, "b": [(5.001, "guest", "running")]}, {})
    early = {"a": first, "b": [(4.999, "guest", "running")]}
    assert journals.ran_twice(early, {}) == ["a and b both ran guest, from 4.999."]
    assert not journals.ran_twice(early, {"a": [(4.0, 6.0)]})
    assert journals.ran_twice(early, {"a": [(2.0, 4.9995)]})
