"""The conductor's RPC methods about hosts and their providers."""

from collections.abc import Mapping
from typing import Annotated

from oslo_messaging import Target
from pydantic import Field

from ..providers import Provider
from ..providers.host import Host, Hypervisor
from ..providers.tree import check_provider
from ..rpc import Context, rpc_method
from ..rpc.conductor import ConductorAPI
from ..rpc.levels import Levels
from ..store import Store
from ..store.hosts import Register, SetDisabled
from ..store.trees import ReadTrees, UpdateTrees
from .arguments import MOST_PROVIDERS, Name, Text, Uuid
from .heartbeats import Heartbeats


class Hosts:
    target = Target(version=max(ConductorAPI.VERSIONS))

    def __init__(self, store: Store, heartbeats: Heartbeats, levels: Levels) -> None:
        self._store = store
        self._heartbeats = heartbeats
        self._levels = levels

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
        host = await self._store.write(
            Register(agent_uuid, name, hypervisor, version, host_ip, booted_at)
        )
        self._levels.meet("compute", version)
        await self._heartbeats.record_now(host.uuid)
        return host

    @rpc_method
    async def get_provider_tree(self, context: Context, host_uuid: Uuid) -> list[Provider]:
        return await self._store.read(ReadTrees(host_uuid))

    @rpc_method
    async def update_provider_tree(
        self,
        context: Context,
        host_uuid: Uuid,
        changed: Annotated[list[Provider], Field(max_length=MOST_PROVIDERS)],
        removed: Annotated[dict[Uuid, int], Field(max_length=MOST_PROVIDERS)],
    ) -> None:
        for provider in changed:
            check_provider(provider)
        await self._store.write(UpdateTrees(host_uuid, changed, removed))

    @rpc_method
    async def get_oldest_versions(self, context: Context) -> Mapping[str, int]:
        return self._levels.oldest
