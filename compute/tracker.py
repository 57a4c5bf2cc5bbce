"""The resource tracker: lets the driver edit the stored trees, and pushes the differences."""

import functools

import pydantic

from ..objects.errors import StaleGeneration
from ..providers import Provider, ProviderTree
from ..rpc import Context
from ..rpc.hosts import HostsAPI
from .driver import ComputeDriver, ask

_MOST_TRIES = 5


class ResourceTracker:
    def __init__(self, driver: ComputeDriver, conductor: HostsAPI, host_uuid: str) -> None:
        self._driver = driver
        self._conductor = conductor
        self._host_uuid = host_uuid

    async def report(self, context: Context) -> None:
        """Bring the store in line with the machine. If they agree, nothing is sent."""
        for _ in range(_MOST_TRIES - 1):
            try:
                return await self._report(context)
            except StaleGeneration:
                continue  # someone else's edit has to survive, so start again from it
        return await self._report(context)

    async def _report(self, context: Context) -> None:
        stored = await self._conductor.get_provider_tree(context, self._host_uuid)
        tree = ProviderTree(_providers().validate_python(stored))
        for node in await ask(self._driver.get_available_nodes):
            if not tree.exists(node):
                tree.new_root(node)
            tree.add_traits(node, "COMPUTE_NODE")
            await ask(self._driver.update_provider_tree, tree, node)
        changed = tree.changed()
        removed = {provider.uuid: provider.generation for provider in tree.removed()}
        if changed or removed:
            await self._conductor.update_provider_tree(context, self._host_uuid, changed, removed)


@functools.cache
def _providers() -> pydantic.TypeAdapter[list[Provider]]:
    return pydantic.TypeAdapter(list[Provider])
