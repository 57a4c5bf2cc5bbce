"""What one request may take of a round, and how its draft is taken up by a later one."""

import itertools

import pytest
from kilonova.objects.errors import NoValidHost
from kilonova.providers.index.delta import IndexDelta
from kilonova.providers.numa import capacity
from kilonova.providers.numa.topology import NodeTopology, NumaCell, NumaTopology
from kilonova.scheduler.pace import REQUEST_SECONDS, Overrun, RoundPace

from tests.support.clouds import flavor

from .fleets import Fleet, query


def ticking(seconds):
    """A clock that moves on whenever it is read."""
    return itertools.count(0, seconds).__next__


def hosts_of(choices):
    return sorted(each[0].root_uuid for each in choices)


async def test_plain_request_never_overruns_however_slow_the_machine():
    fleet = Fleet("a", "b", "c")
    fleet.selector.pace = RoundPace(ticking(60))
    [choices] = await fleet.selector.choose(query(), 1, 2)
    assert len(choices) == 3


@pytest.mark.parametrize(("subset", "held"), [(2, 5), (1, 3)], ids=["one by one", "in runs"])
async def test_large_count_overruns_when_its_time_is_used(subset, held):
    fleet = Fleet("a", "b", "c", filter_scheduler={"host_subset_size": subset})
    fleet.selector.pace = RoundPace(ticking(REQUEST_SECONDS / 4.5))
    with pytest.raises(Overrun):
        await fleet.selector.choose(query(), 20, 0)
    assert fleet.index.held == held


async def test_numa_fits_stop_at_an_overrun_and_are_not_done_again(monkeypatch):
    names = [f"h{n}" for n in range(30)]
    fleet = Fleet(*names, filter_scheduler={"enabled_filters": "NUMATopologyFilter"})
    cells = {name: (NumaCell(1024 + n, shared_cpus=4),) for n, name in enumerate(names)}
    reports = {name: NodeTopology(name, NumaTopology(cells[name], 1.0, 1.0)) for name in names}
    fleet.index.apply(IndexDelta(1, topologies=reports))
    fitted, lack_of = [], capacity.lack_of
    monkeypatch.setattr(capacity, "lack_of", lambda *pair: fitted.append(pair) or lack_of(*pair))
    guest = flavor(specs={"hw:numa_nodes": "1"})

    fleet.selector.pace = RoundPace(ticking(1))
    with pytest.raises(Overrun):
        await fleet.pick(guest)
    assert len(fitted) == 9
    fleet.selector.pace = RoundPace(ticking(0))
    await fleet.pick(guest)
    assert len(fitted) == 30


async def test_draft_that_still_fits_is_kept_without_a_search():
    fleet = Fleet("a", "b", "c")
    draft = await fleet.selector.choose(query(flavor(2)), 10, 1)
    fleet.index.release()
    fleet.selector.pace = None
    kept = await fleet.selector.choose(query(flavor(2)), 10, 1, draft=draft)
    assert sorted(map(repr, kept)) == sorted(map(repr, draft))
    assert fleet.index.held == 10


@pytest.mark.parametrize(
    ("change", "left_on_a"),
    [
        (lambda fleet: fleet.report("a", used={"VCPU": 4}), 2),
        (lambda fleet: fleet.report("a", consumers=3), 1),
        (lambda fleet: fleet.put("a", disabled=True), 0),
        (lambda fleet: fleet.index.apply(IndexDelta(1, providers={"a": None})), 0),
    ],
    ids=["filled", "at its limit", "disabled", "removed"],
)
async def test_only_the_picks_that_no_longer_fit_are_made_again(change, left_on_a):
    limited = {"enabled_filters": "NumInstancesFilter", "max_instances_per_host": 4}
    fleet, wanted = Fleet("a", "b", filter_scheduler=limited), query(flavor(2))
    draft = await fleet.selector.choose(wanted, 8, 0)
    fleet.index.release()
    change(fleet)
    with pytest.raises(NoValidHost, match=f"room for only {4 + left_on_a} of the 8"):
        await fleet.selector.choose(wanted, 8, 0, draft=draft)
    fleet.put("c")
    choices = await fleet.selector.choose(wanted, 8, 0, draft=draft)
    assert hosts_of(choices) == [*"a" * left_on_a, *"bbbb", *"c" * (4 - left_on_a)]
