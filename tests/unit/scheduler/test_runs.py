"""Choosing for equal requests together gives the answers that choosing one at a time gives."""

import random
from dataclasses import replace

import numpy as np
import pytest
from kilonova.objects.errors import NoValidHost
from kilonova.providers.host import Cell
from kilonova.providers.index.delta import IndexDelta
from kilonova.scheduler.decisions.trace import DecisionTrace
from kilonova.scheduler.pipeline import Pipeline
from kilonova.scheduler.ranking import Ranking
from kilonova.scheduler.selector import HostSelector
from kilonova.settings import Settings

from tests.support.clouds import flavor

from .fleets import Fleet, query
from .test_ranking import WEIGHERS, random_index

QUERY = query(flavor(2, 1, 1))


def selector_of(seed):
    chance = random.Random(seed)
    index = random_index(chance, chance.choice([2, 20, 90]))
    cells = {name: Cell(name, name) for name in "xy"[: chance.randint(1, 2)]}
    hosts = {n: replace(h, cell_uuid=chance.choice([*cells])) for n, h in index.hosts.items()}
    index.apply(IndexDelta(2, hosts=hosts, cells=cells))
    options = {
        f"{name}_weight_multiplier": chance.choice([-1.0, 0.0, 1.0, 1.0, 3.0])
        for name in WEIGHERS.values()
    }
    options["io_ops_weight_multiplier"] = chance.choice([0.0, -1.0, -5.0])
    pipeline = Pipeline(Settings(filter_scheduler=options))
    return HostSelector(index, pipeline, np.random.default_rng(seed))


@pytest.mark.parametrize("seed", range(40))
async def test_equal_requests_get_the_same_hosts_and_reasons(seed):
    together, alone = selector_of(seed), selector_of(seed)
    for _ in range(4):
        traces = [DecisionTrace() for _ in range(25)]
        chosen = await together.choose_together(QUERY, seed % 3, traces)
        for choices, trace in zip(chosen, traces, strict=False):
            own = DecisionTrace()
            assert await alone.choose(QUERY, 1, seed % 3, own) == [choices]
            assert (trace.hosts, trace.node, trace.weighing) == (own.hosts, own.node, own.weighing)
        assert together.index.forest.usages.items() >= alone.index.forest.usages.items()
        assert together.index.held == alone.index.held


@pytest.mark.parametrize("seed", range(20))
async def test_many_instances_get_the_hosts_of_as_many_requests(seed):
    together, alone = selector_of(seed), selector_of(seed)
    expected = []
    try:
        for _ in range(30):
            expected += await alone.choose(QUERY, 1, 0)
    except NoValidHost:
        with pytest.raises(NoValidHost, match=f"room for only {len(expected)} of"):
            await together.choose(QUERY, 30, 0)
    else:
        assert await together.choose(QUERY, 30, 0) == expected


async def test_hosts_are_assessed_a_few_times_for_many_picks(monkeypatch):
    fleet, assessed, assess = Fleet(*(f"h{n}" for n in range(300))), [], Ranking._assess
    monkeypatch.setattr(Ranking, "_assess", lambda *args: assessed.append(1) or assess(*args))
    traces = [DecisionTrace() for _ in range(100)]
    assert len(await fleet.selector.choose_together(QUERY, 2, traces)) >= 99
    assert len(assessed) < 25


@pytest.mark.parametrize("seed", range(5))
def test_columns_written_together_equal_those_written_by_row(seed):
    together, alone = (random_index(random.Random(seed), 40) for _ in range(2))
    chance = random.Random(seed)
    holds = [
        (name := chance.choice(alone.roots), {name: {chance.choice([*WEIGHERS, "VGPU"]): 5}})
        for _ in range(80)
    ]
    with together.holding_many():
        for hold in holds:
            together.hold(*hold)
    for hold in holds:
        alone.hold(*hold)

    def columns(index):
        of_classes = (
            getattr(c, name) for _, c in sorted(index.inventories.items()) for name in c.NUMERIC
        )
        return [column.tolist() for column in (*of_classes, index.consumers, index.io_ops)]

    assert columns(together) == columns(alone)
