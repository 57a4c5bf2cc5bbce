"""A few equal hosts in an index, with a selector on it. Picks stay held, as in one round."""

import numpy as np
import pytest
from kilonova.objects import read_spec
from kilonova.objects.errors import NoValidHost
from kilonova.providers import Inventory, Provider
from kilonova.providers.host import AggregateInfo, Host
from kilonova.providers.index.delta import IndexDelta
from kilonova.providers.index.index import Index
from kilonova.providers.provider import Usage
from kilonova.scheduler.pipeline import Pipeline
from kilonova.scheduler.request.from_spec import query_for
from kilonova.scheduler.selector import HostSelector
from kilonova.settings import Settings

from tests.support.clouds import spec


def query(size=None, **fields):
    return query_for(read_spec(spec(size, **fields).obj_to_primitive()))


class Fleet:
    def __init__(self, *names, **sections):
        self.index = Index()
        self.selector = HostSelector(
            self.index, Pipeline(Settings(**sections)), np.random.default_rng(1)
        )
        for name in names:
            self.put(name)

    def put(self, name, metadata=None, inventories=None, **fields):
        """Add or replace a host. Its node, and an aggregate of its own, have its name too."""
        sizes = {"VCPU": 8, "MEMORY_MB": 8192, "DISK_GB": 100} | (inventories or {})
        inventories = {resource_class: Inventory(total) for resource_class, total in sizes.items()}
        delta = IndexDelta(
            1,
            providers={name: Provider(name, name, name, host_uuid=name, inventories=inventories)},
            hosts={name: Host(name, name, aggregates=frozenset([name]), **fields)},
            aggregates={name: AggregateInfo(name, name, metadata or {})},
        )
        self.index.release()
        self.index.apply(delta)

    def report(self, name, **counts):
        self.index.release()
        self.index.apply(IndexDelta(1, usages=[Usage(name, **counts)]))

    async def candidate(self, size=None, **fields):
        [[pick]] = await self.selector.choose(query(size, **fields), 1, 0)
        return pick

    async def pick(self, size=None, **fields):
        return (await self.candidate(size, **fields)).root_uuid

    async def refusal(self, size=None, **fields):
        with pytest.raises(NoValidHost) as refused:
            await self.pick(size, **fields)
        return refused.value.reason
