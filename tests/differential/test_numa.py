"""NUMA guests get the hosts, claims and limits that stock Nova gives, and leave the same room."""

import json
import logging
import uuid
from collections import Counter

import pytest
from kilonova.objects.errors import InvalidRequest
from kilonova.providers.numa.topology import parse_topology
from kilonova.scheduler.reply import ReplyBuilder

from .comparison import Ours, compare_pick
from .numa_cases import NumaCase
from .stock_nova import exception, objects

CASES = 320

# Each must alone have removed a host in several cases.
REASONS = """
    numa.no_topology numa.cells numa.threads numa.pages numa.memory numa.cpus numa.networks
    resource.PCPU trait.missing
"""
EVENTS = (
    *("invalid", "refused", "a choice", "unfitted", "fallback", "networks in the limits"),
    *("full after a sibling", "unequal cells", "emulator", "packed", "spread"),
    *("shared", "dedicated", "mixed", "prefer", "isolate", "require"),
    *("small", "large", "any", 4, 2048),
)


@pytest.mark.timeout(400)
async def test_numa_decisions_are_novas(nova, caplog):
    caplog.set_level(logging.CRITICAL)
    seen = Counter()
    for seed in range(CASES):
        case = NumaCase(seed)
        try:
            seen.update(await compare(nova, case))
        except Exception as error:
            error.add_note(f"NumaCase({seed}): {case.request}\n{case.options}")
            raise
    assert [each for each in (*REASONS.split(), *EVENTS) if seen[each] < 3] == []
    assert seen["placed"] > CASES / 3
    print(f"Cases in which each made a difference: {dict(seen)}")


async def compare(nova, case):
    nova.load(case)
    try:
        nova.spec()
    except (exception.Invalid, exception.Forbidden):  # as Nova's API would find
        with pytest.raises(InvalidRequest):
            Ours(case, nova.spec(as_nova=False).obj_to_primitive())
        return {"invalid"}
    ours = Ours(case, nova.spec(case.request.as_nova).obj_to_primitive())
    arrival, seen = ours.pipeline.pending_claim(ours.query), set()
    assert (arrival is None) == (nova.spec().numa_topology is None)
    for number in range(1 + case.siblings):
        verdict = nova.judge(nova.spec(), blame=False)
        if arrival and not arrival.must_fit:
            seen.add("unfitted")
            if verdict.weights.keys() - case.topologies.keys():  # a listed difference
                accepted = {each.root_uuid for each in await ours.acceptable()}
                assert accepted == verdict.weights.keys() & case.topologies.keys()
                break
        more, pick = await compare_pick(case, ours, verdict)
        seen |= more
        if pick is None or arrival is None:
            seen |= {"full after a sibling"} if number and "numa.cpus" in more else set()
            break
        seen |= _compare_selection(nova, ours, verdict, pick)
        left = ours.index.numa.capacities[ours.index.rows[pick.root_uuid]].topology
        if not arrival.must_fit or _may_fail_to_consume(left, arrival.guest):
            break
        nova.consume(pick, str(uuid.UUID(int=number, version=4)))
        state = nova.state(pick.root_uuid)
        ratios = state.cpu_allocation_ratio, state.ram_allocation_ratio
        assert left == parse_topology(state.numa_topology._to_json(), *ratios)
        seen |= {"placed", *_features(arrival.guest)}
    return seen


def _compare_selection(nova, ours, verdict, pick):
    assert pick.allocations == verdict.offers[pick.root_uuid][0], "PCPU comes before VCPU"
    replies = ReplyBuilder(ours.index, ours.order, ours.pipeline.settings)
    stock = objects.Selection.from_host_state(nova.state(pick.root_uuid))
    [[selection]], [entry] = json.loads(
        json.dumps([replies.selections([(pick,)]), replies.dicts([(pick,)])])
    )
    limits = objects.Selection.obj_from_primitive(selection).limits.numa_topology
    assert _fields(limits) == _fields(stock.limits.numa_topology)
    legacy = entry["limits"].get("numa_topology")
    assert _fields(legacy and objects.NUMATopologyLimits.obj_from_primitive(legacy)) == _fields(
        limits
    )
    seen = {"networks in the limits"} if limits and "network_metadata" in limits else set()
    has_fallen = ours.query.fallback and "PCPU" not in pick.allocations[pick.root_uuid]
    return seen | ({"fallback"} if has_fallen else set())


def _fields(limits):
    if limits is None:
        return None
    networks = limits.network_metadata if "network_metadata" in limits else None
    ratios = limits.cpu_allocation_ratio, limits.ram_allocation_ratio
    return ratios, networks and (networks.physnets, networks.tunneled)


def _features(guest):
    first = guest.cells[0]
    yield from (first.policy, first.thread_policy, first.page_size)
    yield "packed" if guest.packed else "spread"
    yield from ["emulator"] * guest.isolates_emulator
    yield from ["unequal cells"] * (len(set(guest.cells)) > 1)


def _may_fail_to_consume(topology, guest):
    """Nova raises, and consumes nothing, without pages, or on isolating a core that is in use."""
    isolates_both = guest.isolates_emulator and guest.cells[0].thread_policy == "isolate"
    return any(not cell.pages or (isolates_both and cell.threads > 1) for cell in topology.cells)
