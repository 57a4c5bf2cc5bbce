"""The ranking that is patched as claims come and go equals one worked out plainly, each time."""

import random
from dataclasses import replace

import numpy as np
import pytest
from kilonova.objects import read_spec
from kilonova.providers import Inventory, Provider
from kilonova.providers.host import AggregateInfo, Host, Hypervisor
from kilonova.providers.index.delta import IndexDelta
from kilonova.providers.index.index import Index
from kilonova.providers.provider import SHARING_TRAIT
from kilonova.scheduler.pipeline import Pipeline
from kilonova.scheduler.ranking import Ranking, Rankings
from kilonova.scheduler.request.from_spec import query_for
from kilonova.settings import Settings

from tests.support.clouds import flavor, spec

WEIGHERS = {"MEMORY_MB": "ram", "VCPU": "cpu", "DISK_GB": "disk"}


def random_index(chance, count):
    def inventory():
        return Inventory(chance.randint(4, 12), chance.randint(0, 2), chance.choice([1.0, 1.5]))

    names = [f"h{n}" for n in range(count)]
    nodes = {
        n: Provider(n, n, n, host_uuid=n, inventories={name: inventory() for name in WEIGHERS})
        for n in names
    }
    index = Index()
    index.apply(IndexDelta(1, providers=nodes, hosts={n: Host(n, n) for n in names}))
    return index


def plain_scores(index, wanted, multipliers):
    forest = index.forest
    fitting = [
        node
        for node in forest.providers.values()
        if all(node.inventories[n].fits(wanted[n], forest.used(node.uuid, n)) for n in wanted)
    ]
    scores = dict.fromkeys((node.uuid for node in fitting), 0.0)
    for name, multiplier in multipliers.items():
        free = {}
        for node in fitting:
            inventory = node.inventories[name]
            total = inventory.total * (inventory.allocation_ratio if name == "VCPU" else 1)
            free[node.uuid] = max(0, total - inventory.reserved - forest.used(node.uuid, name))
        if most := max(free.values(), default=0):
            for uuid in free:
                scores[uuid] += multiplier * free[uuid] / most
    return scores


@pytest.mark.parametrize("seed", range(30))
def test_patched_ranking_equals_a_plain_one(seed):
    chance = random.Random(seed)
    index = random_index(chance, chance.choice([1, 5, 70]))
    multipliers = {name: chance.choice([-2.0, 0.0, 1.0, 3.0]) for name in WEIGHERS}
    options = {f"{WEIGHERS[name]}_weight_multiplier": m for name, m in multipliers.items()}
    options["weight_classes"] = "RAMWeigher,CPUWeigher,DiskWeigher"
    query = query_for(read_spec(spec(flavor(2, 1, 1)).obj_to_primitive()))
    pipeline = Pipeline(Settings(filter_scheduler=options))
    ranking = Ranking(index, pipeline, query, np.random.default_rng(seed))
    wanted = query.resources.totals()

    for _ in range(40):
        expected = plain_scores(index, wanted, multipliers)
        order = [index.roots[row] for row in iter(ranking.best_first().pop, None)]
        assert sorted(order) == sorted(expected)
        assert [expected[uuid] for uuid in order] == pytest.approx(
            sorted(expected.values(), reverse=True)
        )
        if order and chance.random() < 0.85:
            chosen = chance.choice([order[0], order[-1], chance.choice(order)])
            index.hold(chosen, {chosen: wanted})
        else:
            index.release(chance.randint(0, index.held))


def random_edit(chance, index):
    name = chance.choice(sorted(index.hosts))
    node, host = index.forest.providers[name], index.hosts[name]
    some = frozenset(chance.sample(["CUSTOM_A", "COMPUTE_STATUS_DISABLED", "x", "y"], 2))
    sizes = {kind: Inventory(chance.randint(1, 20)) for kind in WEIGHERS}
    child = Provider(f"{name}-c", f"{name}-c", name, name, inventories=sizes, traits=some)
    pool = Provider("p", "p", "p", None, None, 0, sizes, frozenset([SHARING_TRAIT]), some)
    hypervisor = Hypervisor(version=chance.choice([0, 0, 1]))
    return chance.choice(
        [
            {"providers": {name: replace(node, inventories=sizes)}},
            {"providers": {name: replace(node, traits=some, aggregates=some)}},
            {"providers": {child.uuid: child}},
            {"providers": {"p": pool}},
            {"hosts": {name: replace(host, disabled=not host.disabled)}},
            {"hosts": {name: replace(host, aggregates=some, hypervisor=hypervisor)}},
            {"aggregates": {"x": AggregateInfo("x", "x", {"ram_weight_multiplier": "-3"})}},
        ]
    )


def scores_of(ranking):
    rows = iter(ranking.best_first().pop, None)
    return {row: sum(s.points for s in ranking.weighing(row).scores()) for row in rows}


@pytest.mark.parametrize("seed", range(4))
def test_ranking_that_follows_edits_equals_a_new_one(seed):
    chance, random_ties = random.Random(seed), np.random.default_rng(seed)
    index, pipeline = random_index(chance, 6), Pipeline(Settings())
    size = flavor(2, 1, 1, {"trait:CUSTOM_A": "forbidden"} if seed % 2 else {})
    query = query_for(read_spec(spec(size).obj_to_primitive()))
    rankings = Rankings(index, pipeline, random_ties)
    kept = 0
    for _ in range(60):
        before = rankings.of(query)
        index.hold(name := chance.choice(sorted(index.hosts)), {name: {"VCPU": 1}})
        index.settle()
        rankings.apply(IndexDelta(1, **random_edit(chance, index)))
        followed, new = rankings.of(query), Ranking(index, pipeline, query, random_ties)
        scores = scores_of(followed)
        assert scores == pytest.approx(scores_of(new))
        assert list(scores.values()) == pytest.approx(sorted(scores.values(), reverse=True))
        assert followed.funnel() == new.funnel()
        kept += followed is before
    assert kept > 25
