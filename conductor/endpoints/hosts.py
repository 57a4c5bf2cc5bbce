"""The conductor's RPC methods about hosts and their providers."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

from oslo_messaging import Target
from pydantic import Field

from ...objects.errors import HostTaken, InvalidProvider
from ...providers import Provider
from ...providers.details import MAX_STATS, Details
from ...providers.host import Host, Hypervisor
from ...providers.names import check_uuid, check_uuids
from ...providers.numa.pinning import NodePinnings, check_hardware
from ...providers.tree import EditRefusal, TreeEdit, check_allocations, check_provider
from ...rpc import Context, rpc_method
from ...rpc.conductor import ConductorAPI
from ...rpc.levels import Levels
from ...settings import Settings
from ...store import Store
from ...store.inventory.hosts import RegisterHost, SetDisabled
from ...store.inventory.pinnings import ReadPinnings, ReportPinnings
from ...store.inventory.reports import (
    ReadAllocations,
    ReadSurroundings,
    ReportDetails,
    ReportTrees,
    find_hosted_sharing_providers,
)
from ...store.inventory.trees import ReadTrees, UpdateTrees
from ..operations.lookups import CheckHolder
from .arguments import MAX_PROVIDERS, Name, Text, Uuid
from .heartbeats import HeartbeatsEndpoint

LOG = logging.getLogger(__name__)

_SHARING_SCAN_SECONDS = 60


class HostsEndpoint:
    """Registers agents, and reads and stores their provider trees."""

    target = Target(version=max(ConductorAPI.VERSIONS))

    def __init__(
        self, settings: Settings, store: Store, heartbeats: HeartbeatsEndpoint, levels: Levels
    ) -> None:
        self._enable_new = settings.default.enable_new_services
        self._store = store
        self._heartbeats = heartbeats
        self._levels = levels
        self._hosted_sharing: set[str] = set()
        self._next_scan = 0.0
        self._scanning = asyncio.Lock()
        self._last_contested: tuple[str, str | None] | None = None

    @rpc_method
    async def set_host_disabled(
        self, context: Context, host: Name, disabled: bool, reason: Text | None
    ) -> None:
        await self._store.write(SetDisabled(host, disabled, reason))

    @rpc_method
    async def register_host(
        self,
        context: Context,
        agent_uuid: Uuid,
        name: Name,
        hypervisor: Hypervisor,
        version: Annotated[int, Field(ge=1, le=1_000_000)],
        host_ip: Name,
        booted_at: Annotated[float, Field(allow_inf_nan=False)],
    ) -> Host:
        holder = check_uuids([context.holder], "holder")[0] if context.holder else None
        registration = RegisterHost(
            agent_uuid, name, hypervisor, version, host_ip, booted_at, self._enable_new, holder
        )
        try:
            host = await self._store.write(registration)
        except HostTaken:  # which is rare, so only now are the heartbeats read
            if (name, holder) != self._last_contested:
                LOG.warning("An agent at %r asks for the host %r, which is held.", host_ip, name)
            self._last_contested = name, holder
            silent = await self._store.liveness.silent()
            host = await self._store.write(replace(registration, silent_hosts=silent))
        self._levels.meet("compute", version)
        await self._heartbeats.record_now(host.uuid)
        return host

    @rpc_method
    async def check_holder(self, context: Context, host_uuid: Uuid) -> None:
        """Raise ``HostTaken`` if another agent has taken the host over."""
        await self._store.read(CheckHolder(host_uuid, context.holder))

    @rpc_method
    async def get_provider_tree(self, context: Context, host_uuid: Uuid) -> list[Provider]:
        return await self._store.read(ReadTrees(host_uuid))

    @rpc_method
    async def update_provider_tree(
        self,
        context: Context,
        host_uuid: Uuid,
        changed: Annotated[list[Provider], Field(max_length=MAX_PROVIDERS)],
        removed: Annotated[dict[Uuid, int], Field(max_length=MAX_PROVIDERS)],
    ) -> None:
        for provider in changed:
            check_provider(provider)
        await self._store.write(UpdateTrees(host_uuid, changed, removed))

    @rpc_method
    async def get_surroundings(
        self,
        context: Context,
        host_uuid: Uuid,
        named: Annotated[set[Name], Field(max_length=MAX_PROVIDERS)],
    ) -> list[Provider]:
        """Return a host's providers, and the sharing providers that it reaches or has named."""
        # Finding the sharing providers in other hosts' trees takes a scan, so calls share one.
        async with self._scanning:
            if (now := self._store.clock()) >= self._next_scan:
                self._hosted_sharing = set(await find_hosted_sharing_providers(self._store))
                self._next_scan = now + _SHARING_SCAN_SECONDS
        return await self._store.read(ReadSurroundings(host_uuid, named, [*self._hosted_sharing]))

    @rpc_method
    async def get_allocations(
        self,
        context: Context,
        provider_uuids: Annotated[list[Uuid], Field(max_length=MAX_PROVIDERS)],
    ) -> dict[str, Any]:
        return await self._store.read(ReadAllocations(provider_uuids))

    @rpc_method
    async def report_trees(
        self,
        context: Context,
        host_uuid: Uuid,
        edits: Annotated[list[TreeEdit], Field(max_length=MAX_PROVIDERS)],
    ) -> list[EditRefusal]:
        """Store an agent's edits of its trees, and return those that were refused."""
        if sum(len(edit.changed) + len(edit.removed) for edit in edits) > MAX_PROVIDERS:
            raise InvalidProvider(f"A report may change at most {MAX_PROVIDERS:,} providers.")
        for edit in edits:
            _check_edit(edit)
        refusals = await self._store.write(ReportTrees(host_uuid, edits))
        self._hosted_sharing.update(
            p.uuid for edit in edits for p in edit.changed if p.is_pool and p.parent_uuid
        )
        return refusals

    @rpc_method
    async def report_details(
        self,
        context: Context,
        host_uuid: Uuid,
        nodes: Annotated[dict[Uuid, Details], Field(max_length=MAX_PROVIDERS)],
    ) -> None:
        if any(len(details.stats) > MAX_STATS for details in nodes.values()):
            raise InvalidProvider(f"A node may have at most {MAX_STATS} capabilities.")
        await self._store.write(ReportDetails(host_uuid, nodes))

    @rpc_method
    async def get_pinnings(self, context: Context, host_uuid: Uuid) -> dict[str, NodePinnings]:
        providers = await self._store.read(ReadTrees(host_uuid))
        names = {each.uuid: each.name for each in providers if each.parent_uuid is None}
        return {names[node.uuid]: node for node in await self._store.read(ReadPinnings(names))}

    @rpc_method
    async def report_pinnings(self, context: Context, host_uuid: Uuid, node: NodePinnings) -> bool:
        try:
            check_hardware(node.cells, node.pools)
        except ValueError as error:
            raise InvalidProvider(f"The report of the node {node.uuid[:36]}: {error}") from None
        return await self._store.write(ReportPinnings(host_uuid, node))

    @rpc_method
    async def get_oldest_versions(self, context: Context) -> Mapping[str, int]:
        """Return the oldest service version that is running, for each kind of service."""
        return self._levels.oldest


def _check_edit(edit: TreeEdit) -> None:
    for provider in edit.changed:
        check_provider(provider)
    try:
        for uuid in (*edit.removed, *(edit.held or ())):
            check_uuid(uuid)
        for allocations in (*(edit.held or {}).values(), *edit.moved.values()):
            check_allocations(allocations)
    except ValueError as error:
        raise InvalidProvider(f"The report of {edit.node[:64]!r}: {error}") from None
