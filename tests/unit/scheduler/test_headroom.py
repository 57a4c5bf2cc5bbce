"""``capacity``'s count equals placing until refusal, and a funnel equals a plain count."""

import contextlib
import copy
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from kilonova.concurrency import Throttle
from kilonova.objects import read_spec
from kilonova.objects.errors import NoValidHost
from kilonova.providers import Hosts, Inventory, Provider
from kilonova.providers.host import AggregateInfo, Host, Hypervisor, PciPool
from kilonova.providers.index.delta import IndexDelta
from kilonova.providers.index.index import Index
from kilonova.providers.provider import SHARING_TRAIT
from kilonova.scheduler import Filter, Reason
from kilonova.scheduler.decisions.trace import DecisionTrace
from kilonova.scheduler.diagnostics.capacity import capacity
from kilonova.scheduler.diagnostics.sandbox import Sandbox
from kilonova.scheduler.pipeline import Pipeline
from kilonova.scheduler.request.from_spec import query_for
from kilonova.scheduler.selector import HostSelector
from kilonova.settings import Settings

from tests.support.clouds import flavor, spec

DEVICES = PciPool("CUSTOM_PCI", (("product_id", "0002"), ("vendor_id", "0001")))
SPECS = [
    {},
    {},
    {"trait:CUSTOM_A": "required"},
    {"trait:CUSTOM_A": "forbidden"},
    {"resources:VGPU": "1"},
    {"resources1:VGPU": "1", "resources2:VGPU": "2", "group_policy": "none"},
    {"resources1:VCPU": "1", "resources2:VCPU": "1", "group_policy": "isolate"},
    {"resources1:DISK_GB": "2", "resources2:DISK_GB": "1", "group_policy": "none"},
    {"pci_passthrough:alias": "card:1"},
]


def random_fleet(chance):
    """Return the delta of a few kinds of host, some twice, with nesting and sharing providers."""

    def inventory(most):
        ratio = chance.choice([1.0, 1.0, 1.5, 0.7, 2.0])
        units = chance.choice([{}] * 9 + [{"step_size": 2}, {"max_unit": 2}, {"min_unit": 2}])
        return Inventory(chance.randint(3, most), chance.randint(0, 2), ratio, **units)

    def some(*names):
        return frozenset(name for name in names if chance.random() < 0.5)

    def inventories(*names):
        return {name: inventory(14) for name in names}

    providers, hosts = [], []
    for name in some("p", "q") and sorted(chance.sample("pq", chance.randint(1, 2))):
        traits, reached = some("CUSTOM_A") | {SHARING_TRAIT}, frozenset(chance.choice("xxy"))
        disk = {"DISK_GB": inventory(chance.choice([15, 200]))}
        providers.append(
            Provider(name, name, name, inventories=disk, traits=traits, aggregates=reached)
        )
    for kind in range(chance.randint(1, 4)):
        cells = [inventories("VCPU", *some("VGPU")) for _ in range(chance.choice([0, 0, 2, 3]))]
        own = inventories(
            "MEMORY_MB", *some("DISK_GB"), *some("CUSTOM_PCI"), *["VCPU"] * (not cells)
        )
        traits, shared, zone = some("CUSTOM_A"), some("x", "y"), some("east")
        hypervisor = Hypervisor(pci_pools=(DEVICES,) * ("CUSTOM_PCI" in own))
        for name in (f"h{kind}{n}" for n in range(chance.randint(1, 3))):
            off = chance.random() < 0.1
            hosts.append(Host(name, name, disabled=off, aggregates=zone, hypervisor=hypervisor))
            root = Provider(name, name, name, None, name, 0, own, traits, shared)
            providers.append(root)
            for n, cell in enumerate(cells):
                providers.append(Provider(f"{name}c{n}", f"{name}c{n}", name, name, name, 0, cell))
    return IndexDelta(
        1,
        providers={provider.uuid: provider for provider in providers},
        hosts={host.uuid: host for host in hosts},
        aggregates={"east": AggregateInfo("east", "east", {"availability_zone": "east"})},
    )


def random_case(seed):
    chance = random.Random(seed)
    options = {"ram_weight_multiplier": chance.choice([-1.0, 1.0])}
    if chance.random() < 0.2:
        options |= {"enabled_filters": "NumInstancesFilter", "max_instances_per_host": 3}
    alias = {"name": "card", "vendor_id": "0001", "product_id": "0002"}
    pipeline = Pipeline(Settings(filter_scheduler=options, pci={"alias": [alias]}))
    index = Index()
    index.apply(random_fleet(chance))
    size = flavor(*(chance.randint(1, 3) for _ in range(3)), specs=chance.choice(SPECS))
    return index, pipeline, read_spec(spec(size).obj_to_primitive())


async def boot(index, pipeline, query, seed, most=10_000):
    """Place instances one at a time, checking each claim as the ledger does."""
    selector, booted = HostSelector(index, pipeline, np.random.default_rng(seed)), 0
    with contextlib.suppress(NoValidHost):
        while booted < most:
            await selector.choose(query, 1, 0)
            index.settle()
            booted += 1
    for provider in index.forest.providers.values():
        for name, inventory in provider.inventories.items():
            assert index.forest.used(provider.uuid, name) <= inventory.capacity
    return booted


async def test_fits_equals_booting_until_refusal():
    seen = Counter()
    for seed in range(160):
        index, pipeline, asked = random_case(seed)
        other = query_for(read_spec(spec(flavor(1, 1, 1)).obj_to_primitive()))
        await boot(index, pipeline, other, seed, most=seed % 4)
        sandbox = Sandbox(index.copy(), pipeline, np.random.default_rng(seed), Throttle())
        answer, query = await capacity(sandbox, [asked]), query_for(asked)
        for scope, zone in [(answer.fleet, None), (answer.zones[0], "east")]:
            [headroom], trial = scope.flavors, index.copy()
            booted = await boot(trial, pipeline, replace(query, zone=zone), seed + 1)
            assert headroom.fits == booted or not headroom.exact, seed
            if booted:
                seen["exact" if headroom.exact else "inexact"] += 1
                seen["nested"] += headroom.exact and bool(index.is_nested.any())
                seen["shared disk ran out"] += headroom.exact and any(
                    trial.forest.free(shared, "DISK_GB") == 0
                    for shared in index.forest.sharing.values()
                )
    assert seen["inexact"] < seen["exact"] / 8
    assert min(seen["nested"], seen["shared disk ran out"]) >= 6, seen


class HalfFull(Filter):
    reason, follows_usage = Reason("host.half_full", "the host is half full"), True

    def passes(self, hosts, query):
        return hosts.used("MEMORY_MB") < hosts.capacity("MEMORY_MB") / 2


async def test_fits_heeds_a_plugin_that_follows_usage():
    cut_short = 0
    for seed in range(20):
        index, plain, asked = random_case(seed)
        pipeline = copy.copy(plain)
        pipeline._filters = [*plain._filters, HalfFull(plain.settings)]
        sandbox = Sandbox(index.copy(), pipeline, np.random.default_rng(seed), Throttle())
        [headroom] = (await capacity(sandbox, [asked])).fleet.flavors
        booted = await boot(index, pipeline, query_for(asked), seed)
        assert headroom.fits == booted or not headroom.exact, seed
        cut_short += await boot(index, plain, query_for(asked), seed, most=1)
    assert cut_short


@pytest.mark.parametrize("seed", range(15))
async def test_funnel_of_each_decision_equals_a_plain_count(seed):
    index, pipeline, asked = random_case(seed)
    query, selector = query_for(asked), HostSelector(index, pipeline, np.random.default_rng(seed))
    placed = True
    while placed:
        verdicts = [(r.reason.code, r.passes(Hosts(index), query)) for r in pipeline.filters(query)]
        expected = Counter(
            next((code for code, passing in verdicts if not passing[row]), "passed")
            for row in np.flatnonzero(index.is_node)
        )
        trace, placed = DecisionTrace(), False
        with contextlib.suppress(NoValidHost):
            placed = await selector.choose(query, 1, 0, trace)
        counted = Counter(passed=trace.funnel.left)
        for step in trace.funnel.steps:
            counted["passed" if step.code == "providers.no_fit" else step.code] += step.removed
        assert counted == expected
        assert bool(trace.funnel.left) == bool(placed)
