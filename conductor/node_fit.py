"""Working out the allocations on a node, for a scheduler whose reply gives only its name."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from ..concurrency import Throttle
from ..objects.errors import NoValidHost
from ..providers.index.forest import Forest
from ..providers.request.model import Candidate, ResourceRequest
from ..providers.search import candidates
from ..store import Store
from ..store.engine.unit_of_work import Prefetch, UnitOfWork
from ..store.records import Operation

SEARCH_SECONDS = 10


@dataclass(frozen=True, slots=True)
class NodeFit:
    """Searches outside the store's batches and in slices, so that no other work waits for it."""

    store: Store
    throttle: Throttle

    async def choices(
        self, operation: Operation, node: str, request: ResourceRequest, needs_devices: bool
    ) -> Sequence[Candidate]:
        """Return what the operation has claimed already, or else a fit, or none if it is full."""
        claimed, forest = await self.store.read(_ReadClaimAndTree(operation, node))
        if claimed is not None:
            return claimed
        if needs_devices:
            raise NoValidHost(
                "The request needs PCI devices (pci_passthrough:alias), which are claimed only "
                "from scheduler RPC 4.4. Raise [upgrade_levels] scheduler."
            )
        if not forest.trees:
            raise NoValidHost(f'The scheduler chose "{node}", which is not in this database.')
        [root_uuid], now = forest.trees, asyncio.get_running_loop().time
        began = now()
        for candidate in candidates(forest, root_uuid, request):
            if candidate:
                return [candidate]
            await self.throttle()
            if now() - began > SEARCH_SECONDS:
                raise NoValidHost(
                    f'The search for room on "{node}" was stopped after {SEARCH_SECONDS} seconds. '
                    "Ask for fewer request groups, or for groups of equal size."
                )
        return []


@dataclass(frozen=True, slots=True)
class _ReadClaimAndTree:
    """Returns the choices that an operation has claimed, if any, and a node's tree."""

    operation: Operation
    node: str

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.consumers.add(self.operation.server_uuid)
        prefetch.tree_names.add(self.node)

    def apply(self, unit: UnitOfWork) -> tuple[Sequence[Candidate] | None, Forest]:
        consumer, forest = unit.consumers.get(self.operation.server_uuid), Forest()
        if consumer and consumer.claim_key == self.operation.uuid:
            return consumer.choices, forest
        if node := unit.providers.first("name", self.node):
            for provider in unit.providers.where("root_uuid", node.root_uuid):
                forest.put(provider)
                forest.usages[provider.uuid] = unit.usage(provider.uuid)
        return None, forest
