"""The client through which an agent registers its host and reports on it to the conductor."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ..objects.primitives import Json
from ..settings import Settings
from .client import RpcClient
from .conductor import ConductorAPI
from .context import Context
from .levels import SERVICE_VERSION, Levels
from .transport.base import Transport


class HostsAPI:
    """The conductor's methods for an agent's registration, heartbeats and provider trees."""

    HEARTBEAT_TOPIC = "kilonova-heartbeat"

    def __init__(self, transport: Transport, settings: Settings, levels: Levels) -> None:
        timeout = settings.default.rpc_response_timeout
        self._client = RpcClient(transport, topic=ConductorAPI.TOPIC, timeout=timeout)
        levels.govern("conductor", self._client)
        self._heartbeats = RpcClient(transport, topic=self.HEARTBEAT_TOPIC, timeout=timeout)
        self._heartbeat_expires = settings.default.report_interval
        self._host_ip = settings.default.my_ip

    async def register_host(
        self, context: Context, agent_uuid: str, name: str, hypervisor: object, booted_at: float
    ) -> tuple[str, str]:
        """Return the host's UUID, and the name that it is stored under."""
        host = await self._call(
            context,
            "register_host",
            agent_uuid=agent_uuid,
            name=name,
            hypervisor=hypervisor,
            version=SERVICE_VERSION,
            host_ip=self._host_ip,
            booted_at=booted_at,
        )
        return host["uuid"], host["name"]

    async def check_holder(self, context: Context, host_uuid: str) -> None:
        """Raise ``HostTaken`` if the context's holder has lost the host, and the cap allows."""
        if self._client.can_send_version("1.2"):
            args = {"host_uuid": host_uuid}
            await self._client.call(context, "check_holder", args, version="1.2")

    async def heartbeat(self, context: Context, host_uuid: str | None) -> None:
        """Report that a host is alive. A conductor sends None, to check that the queue works."""
        await self._heartbeats.cast(
            context,
            "heartbeat",
            {"host_uuid": host_uuid},
            version="1.0",
            expires=self._heartbeat_expires,
        )

    @property
    def can_reshape(self) -> bool:
        """Whether the version cap allows sharing providers, allocations and ``report_trees``."""
        return self._client.can_send_version("1.1")

    async def get_provider_tree(
        self, context: Context, host_uuid: str, named_sharing: Collection[str] = ()
    ) -> list[Json]:
        """Return the host's providers.

        From version 1.1, add the sharing providers in their aggregates, and those that are named.
        """
        args: Json = {"host_uuid": host_uuid}
        if self.can_reshape:
            return list(
                await self._call_1_1(context, "get_surroundings", **args, named=[*named_sharing])
            )
        return list(await self._call(context, "get_provider_tree", **args))

    async def get_allocations(self, context: Context, provider_uuids: Sequence[str]) -> Json:
        """Return all that the consumers of these providers hold, by consumer."""
        return dict(await self._call_1_1(context, "get_allocations", provider_uuids=provider_uuids))

    async def report_trees(
        self, context: Context, host_uuid: str, edits: Sequence[object]
    ) -> list[Json]:
        """Store each node's edit or reshape whole or not at all, and return the refusals."""
        return list(await self._call_1_1(context, "report_trees", host_uuid=host_uuid, edits=edits))

    @property
    def can_pin(self) -> bool:
        """Whether the version cap allows reports of NUMA cells, device pools and pinnings."""
        return self._client.can_send_version("1.2")

    async def get_pinnings(self, context: Context, host_uuid: str) -> Json:
        """Return what was last reported of the cells and pools of a host's nodes, by node name."""
        args = {"host_uuid": host_uuid}
        return dict(await self._client.call(context, "get_pinnings", args, version="1.2"))

    async def report_pinnings(self, context: Context, host_uuid: str, node: object) -> bool:
        """Store a node's cells, pools and pinnings. Return False if a later report is stored."""
        args = {"host_uuid": host_uuid, "node": node}
        return bool(await self._client.call(context, "report_pinnings", args, version="1.2"))

    @property
    def can_report_details(self) -> bool:
        return self._client.can_send_version("1.2")

    async def report_details(
        self, context: Context, host_uuid: str, nodes: Mapping[str, object]
    ) -> None:
        """Store the architectures and capabilities of some nodes, which are given by UUID."""
        args = {"host_uuid": host_uuid, "nodes": nodes}
        await self._client.call(context, "report_details", args, version="1.2")

    async def update_provider_tree(
        self,
        context: Context,
        host_uuid: str,
        changed: Sequence[object],
        removed: Mapping[str, int],
    ) -> None:
        """Store changes to a host's providers in the form of version 1.0, which has no reshapes."""
        await self._call(
            context, "update_provider_tree", host_uuid=host_uuid, changed=changed, removed=removed
        )

    async def get_oldest_versions(self, context: Context) -> dict[str, int]:
        """Return the oldest service version that is registered, for each kind of service."""
        return dict(await self._call(context, "get_oldest_versions"))

    async def _call(self, context: Context, method: str, /, **args: object) -> Any:
        return await self._client.call(context, method, args, version="1.0")

    async def _call_1_1(self, context: Context, method: str, /, **args: object) -> Any:
        return await self._client.call(context, method, args, version="1.1")
