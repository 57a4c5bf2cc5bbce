"""Agents whose drivers a test writes in a line or two, and an operator's edits beside them."""

import contextlib
import dataclasses

from kilonova.compute.agent import serve_agent
from kilonova.compute.drivers.fake.driver import FakeDriver
from kilonova.rpc.levels import Levels
from kilonova.store.inventory import trees

from tests.support.clouds import new_uuid, settings_for


class Scripted(FakeDriver):
    """The machine in [fake] on each of `nodes`, and then whatever `script` does to it."""

    nodes = script = None

    async def get_available_nodes(self):
        return self.machine.nodes() if self.nodes is None else self.nodes

    async def update_provider_tree(self, provider_tree, nodename, allocations=None):
        super().update_provider_tree(provider_tree, nodename, allocations)
        if self.script and (pending := self.script(provider_tree, nodename, allocations)):
            await pending


@dataclasses.dataclass
class Agent:
    driver: object
    tracker: object
    context: object

    async def report(self):
        """Return the problems, by node."""
        await self.tracker.report(self.context)
        return self.tracker.problems


@contextlib.asynccontextmanager
async def running(
    cloud, name, identity=None, kind=Scripted, attributes=None, holder=None, **sections
):
    """An agent that reports at start, and then only when it is told to."""
    default = {"host": name, "update_resources_interval": -1, **sections.pop("default", {})}
    settings = settings_for(cloud.settings.default.state_path, default=default, **sections)
    driver = kind(settings)
    vars(driver).update(attributes or {})
    async with serve_agent(
        settings,
        cloud.transport,
        Levels(settings),
        driver,
        identity or new_uuid(),
        name,
        holder=holder,
    ) as tracker:
        yield Agent(driver, tracker, cloud.context)


async def stored(cloud):
    """Every provider, by name."""
    return {p.name: p for p in (await cloud.store.feed.changes_since(-1)).providers.values()}


@dataclasses.dataclass
class _Edit:
    name: str
    fields: dict

    def declare(self, needs):
        needs.provider_names.add(self.name)

    def apply(self, unit):
        provider = unit.providers.first("name", self.name)
        merged = {key: getattr(provider, key) | more for key, more in self.fields.items()}
        trees.put_provider(unit, dataclasses.replace(provider, **merged))


async def operator_adds(cloud, name, **fields):
    """Add traits, aggregates or inventories, as the Placement API does."""
    await cloud.store.write(_Edit(name, fields))


async def operator_sets(cloud, name, resource_class, **figures):
    inventory = (await stored(cloud))[name].inventories[resource_class]
    edited = dataclasses.replace(inventory, **figures)
    await operator_adds(cloud, name, inventories={resource_class: edited})
