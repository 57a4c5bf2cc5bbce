"""The rules that read scheduler hints and nodes' details: what is cached, and what is refused."""

import json
import re

import pytest
from kilonova.objects.errors import InvalidRequest
from kilonova.providers.details import Details, NodeDetails
from kilonova.providers.index.delta import IndexDelta

from .fleets import Fleet

FILTERS = {"enabled_filters": "JsonFilter,SimpleCIDRAffinityFilter,MetricsFilter"}


def report(fleet, name, **details):
    fleet.index.release()
    fleet.index.apply(IndexDelta(1, details={name: NodeDetails(name, Details(**details))}))


def asking(*condition):
    return {"scheduler_hints": {"query": [json.dumps(condition)]}}


async def test_requests_that_differ_only_in_a_hint_get_their_own_hosts():
    fleet = Fleet("a", "b", filter_scheduler=FILTERS)
    assert [await fleet.pick(**asking("=", "$host", name)) for name in "abba"] == [*"abba"]


async def test_condition_on_usage_sees_each_pick_and_passes_over_a_value_of_another_type():
    fleet, empty = Fleet("a", "b", filter_scheduler=FILTERS), asking("<", "$num_instances", 1)
    assert {await fleet.pick(**empty) for _ in "ab"} == {*"ab"}
    assert "does not meet the hint 'query'" in await fleet.refusal(**empty)
    assert "does not meet the hint 'query'" in await fleet.refusal(**asking("<", "$host", 1))


async def test_new_metrics_change_the_choice_and_a_new_address_the_network():
    fleet = Fleet("a", "b", filter_scheduler=FILTERS, metrics={"weight_setting": "cpu.percent=-1"})
    assert "it does not report cpu.percent" in await fleet.refusal()
    for a, b, best in ((10, 90, "a"), (95, 90, "b")):
        report(fleet, "a", metrics=(("cpu.percent", a),))
        report(fleet, "b", metrics=(("cpu.percent", b),))
        assert await fleet.pick() == best
    near = {"scheduler_hints": {"build_near_host_ip": ["10.0.0.1"]}}
    assert "not near build_near_host_ip" in await fleet.refusal(**near)
    report(fleet, "a", host_ip="10.0.0.9", metrics=(("cpu.percent", 95),))
    assert await fleet.pick(**near) == "a"


@pytest.mark.parametrize(
    ("hints", "problem"),
    [
        ({"query": ["[1,"]}, "is not JSON"),
        ({"query": ["{}"]}, "must be a list"),
        ({"query": ["[]", "[]"]}, "takes one value, not 2"),
        ({"query": ['["~", 1]']}, "the operator '~'"),
        ({"query": ["[[]]"]}, "the operator '[]'"),
        ({"query": ['["not",' * 17 + "1" + "]" * 17]}, "over 16 deep"),
        ({"query": [json.dumps(["in", *range(256)])]}, "over 256 terms"),
        ({"query": ['["=", "$limits.vcpu", 1]']}, "'$limits.vcpu', which kilonova does not know"),
        ({"build_near_host_ip": ["near"]}, "not 'near/24'"),
        ({"build_near_host_ip": ["10.0.0.1"], "cidr": ["/33"]}, "not '10.0.0.1/33'"),
    ],
)
async def test_mistake_in_a_hint_is_named(hints, problem):
    with pytest.raises(InvalidRequest, match=re.escape(problem)):
        await Fleet("a", filter_scheduler=FILTERS).pick(scheduler_hints=hints)
