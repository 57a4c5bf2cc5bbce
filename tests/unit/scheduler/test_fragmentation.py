"""FragmentationWeigher keeps room for the sizes that it knows."""

import numpy as np
import pytest
from kilonova.providers import Hosts
from kilonova.scheduler.pipeline import Pipeline
from kilonova.scheduler.weighers.fragmentation import FragmentationWeigher
from kilonova.settings import Settings

from tests.support.clouds import flavor

from .fleets import Fleet, query

ALONE = {"weight_classes": ["FragmentationWeigher"]}
SMALL = flavor(vcpus=1, memory_mb=512, root_gb=1)


async def place(fleet, size):
    fleet.selector.observe(query(size), 1)
    return await fleet.pick(size)


def test_it_is_not_among_all_weighers():
    assert Pipeline(Settings()).fragmentation is None


async def test_small_server_avoids_the_fullest_host_if_a_scarce_size_needs_it():
    fleet = Fleet(filter_scheduler=ALONE)
    fleet.put("gpu", inventories={"VCPU": 4, "PGPU": 1})
    fleet.put("plain")
    assert await place(fleet, SMALL) == "gpu"  # the fullest, while no other size is known

    fleet.index.release()
    gpu = flavor(vcpus=4, memory_mb=512, root_gb=1, specs={"resources:PGPU": "1"})
    fleet.selector.observe(query(gpu), 1)
    assert [await place(fleet, SMALL) for _ in range(9)] == ["plain"] * 8 + ["gpu"]


async def test_small_servers_fill_one_host_before_they_break_into_another():
    fleet = Fleet("a", "b", "c", filter_scheduler=ALONE)
    assert len({await place(fleet, SMALL) for _ in range(8)}) == 1


async def test_diagnostic_can_come_before_any_request():
    assert await Fleet(*map(str, range(40)), filter_scheduler=ALONE).pick(SMALL)


async def test_many_hosts_at_once_get_the_weights_that_each_gets_alone():
    fleet = Fleet(*map(str, range(50)))
    for number in range(70):
        await fleet.pick(flavor(vcpus=1 + number % 3, memory_mb=512 * (1 + number % 4), root_gb=1))
    weigher, every = FragmentationWeigher(Settings()), Hosts(fleet.index)
    weigher.expect([query(flavor(vcpus=7)), query(flavor(vcpus=2, memory_mb=6000))])
    weigher.observe(query(SMALL), 1, every)
    alone = [weigher.weigh(Hosts(fleet.index, np.array([n])), query(SMALL))[0] for n in range(50)]
    assert len(set(alone)) > 5
    assert weigher.weigh(every, query(SMALL)) == pytest.approx(alone)
