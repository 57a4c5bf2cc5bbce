"""The client of kilonova's conductor."""

import asyncio
import functools
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import pydantic

from ..objects import Flavor, ImageMeta, InstanceGroup
from ..objects.errors import NotFound
from ..objects.server import Attempt, ServerInfo
from ..settings import Settings
from .client import RpcClient
from .context import Context
from .envelope import Json
from .levels import Levels
from .transport import Transport

_FIRST_POLL, _SLOWEST_POLL = 0.01, 0.5


class ConductorAPI:
    # Not "conductor", which a Nova on the same broker would be reading.
    TOPIC = "kilonova-conductor"
    VERSIONS: ClassVar[Mapping[str, str]] = {
        "1.0": "Builds, deletes, hosts, provider trees and object backports",
        "1.1": "Moves, and reshapes of provider trees",
    }

    def __init__(
        self, transport: Transport, settings: Settings, levels: Levels | None = None
    ) -> None:
        timeout = settings.default.rpc_response_timeout
        self._client = RpcClient(transport, topic=self.TOPIC, timeout=timeout)
        (levels or Levels(settings)).govern("conductor", self._client)

    async def build_servers(
        self,
        context: Context,
        names: Sequence[str],
        flavor: Flavor,
        *,
        image: ImageMeta | None = None,
        zone: str | None = None,
        group: InstanceGroup | None = None,
        hints: Mapping[str, Sequence[str]] | None = None,
        force_hosts: Sequence[str] = (),
    ) -> list[str]:
        """Start building one server for each name, and return their UUIDs once that is stored.

        They are scheduled together: all get a host, or none does.
        """
        servers = {str(uuid.uuid4()): name for name in names}
        await self._call(
            context,
            "build_servers",
            servers=servers,
            flavor=flavor,
            image=image,
            zone=zone,
            group=group,
            hints=hints or {},
            force_hosts=force_hosts,
        )
        return list(servers)

    async def delete_server(self, context: Context, server_uuid: str) -> None:
        """Start deleting a server, in whatever state it is."""
        await self._call(context, "delete_server", server_uuid=server_uuid)

    async def get_servers(self, context: Context, uuids: Sequence[str]) -> list[ServerInfo]:
        """Describe servers, deleted ones included. Unknown UUIDs are left out."""
        return _servers().validate_python(await self._call(context, "get_servers", uuids=uuids))

    async def wait_for_servers(self, context: Context, uuids: Sequence[str]) -> list[ServerInfo]:
        """Describe servers once none of them has an operation open."""
        settled: dict[str, ServerInfo] = {}
        pause = _FIRST_POLL
        while waiting := [each for each in dict.fromkeys(uuids) if each not in settled]:
            found = await self.get_servers(context, waiting)
            if len(found) < len(waiting):
                raise NotFound(f"There is no server {min(set(waiting) - {s.uuid for s in found})}.")
            settled |= {server.uuid: server for server in found if not server.busy}
            if any(server.busy for server in found):
                await asyncio.sleep(pause)
                pause = min(pause * 1.5, _SLOWEST_POLL)
        return [settled[each] for each in uuids]

    async def set_host_disabled(
        self, context: Context, host: str, disabled: bool, reason: str | None = None
    ) -> None:
        await self._call(context, "set_host_disabled", host=host, disabled=disabled, reason=reason)

    # What follows is for compute agents.

    async def report_result(
        self, context: Context, host_uuid: str, attempt: Attempt, failure: str | None
    ) -> bool:
        """Report how a step ended. Return whether the host is to keep the guest."""
        kept = await self._call(
            context, "report_result", host_uuid=host_uuid, attempt=attempt, failure=failure
        )
        return bool(kept)

    async def find_disowned(
        self, context: Context, host_uuid: str, guests: Sequence[str]
    ) -> list[str]:
        return list(await self._call(context, "find_disowned", host_uuid=host_uuid, guests=guests))

    async def object_backport_versions(
        self, context: Context, objinst: Json, object_versions: Mapping[str, str]
    ) -> Json:
        older: Json = await self._call(
            context, "object_backport_versions", objinst=objinst, object_versions=object_versions
        )
        return older

    async def _call(self, context: Context, method: str, /, **args: object) -> Any:
        return await self._client.call(context, method, args, version="1.0")


@functools.cache
def _servers() -> pydantic.TypeAdapter[list[ServerInfo]]:
    return pydantic.TypeAdapter(list[ServerInfo])
