"""The client of kilonova's conductor."""

import asyncio
import functools
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import pydantic

from ..objects import Flavor, ImageMeta, InstanceGroup
from ..objects.errors import Conflict, NotFound
from ..objects.messages.servers import (
    Attempt,
    MigrationInfo,
    MoveKind,
    OldCopy,
    ServerDetails,
    ServerInfo,
    Task,
)
from ..objects.primitives import Json
from ..settings import Settings
from .client import RpcClient
from .context import Context
from .levels import RELEASES, Levels
from .transport.base import Transport
from .versions import is_compatible

_FIRST_POLL, _SLOWEST_POLL = 0.01, 0.5
NO_MOVES = "Servers cannot be moved"
NO_TASKS = "Servers cannot be stopped, started, rebuilt or shelved"


class ConductorAPI:
    """Asks a conductor to build, change and delete servers, and sends it the agents' reports."""

    # Not "conductor", which a Nova on the same broker would be reading.
    TOPIC = "kilonova-conductor"
    VERSIONS: ClassVar[Mapping[str, str]] = {
        "1.0": "Builds, deletes, hosts, provider trees and object backports",
        "1.1": "Moves, and reshapes of provider trees",
        "1.2": "Power actions, rebuilds and shelving; servers' details, and `min_count`; "
        "agents' holders, and the old copies of evacuations",
    }
    MOVES = "1.1"
    TASKS = OLD_COPIES = "1.2"

    def __init__(
        self,
        transport: Transport,
        settings: Settings,
        levels: Levels | None = None,
        holder: str | None = None,
    ) -> None:
        """An agent gives its ``holder``, so that it is not heeded once its host is another's."""
        self._holder = holder
        timeout = settings.default.rpc_response_timeout
        self._client = RpcClient(transport, topic=self.TOPIC, timeout=timeout)
        (levels or Levels(settings)).govern("conductor", self._client)

    async def build_servers(
        self,
        context: Context,
        names: Sequence[str],
        flavor: Flavor | Json,
        *,
        image: ImageMeta | Json | None = None,
        zone: str | None = None,
        group: InstanceGroup | None = None,
        hints: Mapping[str, Sequence[str]] | None = None,
        force_hosts: Sequence[str] = (),
        details: ServerDetails | None = None,
        min_count: int | None = None,
    ) -> list[str]:
        """Start building one server for each name, and return their UUIDs once that is stored.

        They are scheduled together: all get a host, or none does. With ``min_count``, the last
        names are dropped as far as the project's quota requires, down to that many.
        """
        servers = {str(uuid.uuid4()): name for name in names}
        args: dict[str, object] = {
            "servers": servers,
            "flavor": flavor,
            "image": image,
            "zone": zone,
        }
        args |= {"group": group, "hints": hints or {}, "force_hosts": force_hosts}
        # An older conductor has no quotas, so it would build them all whatever min_count is.
        may_drop = min_count not in (None, len(names)) and self._client.can_send_version(self.TASKS)
        if details is None and not may_drop:
            await self._call(context, "build_servers", **args)
            return list(servers)
        self._check_cap("Servers cannot be given details or a reservation id", self.TASKS)
        args |= {"details": details or ServerDetails(), "min_count": min_count}
        await self._client.call(context, "build_servers", args, version=self.TASKS)
        if may_drop:
            return [server.uuid for server in await self.get_servers(context, list(servers))]
        return list(servers)

    async def delete_server(self, context: Context, server_uuid: str) -> None:
        """Start deleting a server, in whatever state it is."""
        await self._call(context, "delete_server", server_uuid=server_uuid)

    async def get_servers(self, context: Context, uuids: Sequence[str]) -> list[ServerInfo]:
        """Describe servers, deleted ones included. Unknown UUIDs are left out."""
        return _servers().validate_python(await self._call(context, "get_servers", uuids=uuids))

    async def wait_for_servers(self, context: Context, uuids: Sequence[str]) -> list[ServerInfo]:
        """Describe servers once each is idle, or is waiting to be confirmed or reverted."""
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

    async def run_task(self, context: Context, server_uuid: str, task: Task | str) -> None:
        """Start any task but a rebuild: "stop", "start", "reboot", "pause", "shelve" and so on."""
        await self._call_about_tasks(context, "run_task", server_uuid=server_uuid, task=task)

    async def rebuild_server(
        self, context: Context, server_uuid: str, image: ImageMeta, name: str | None = None
    ) -> None:
        """Start building a server again from an image, on its host and with its claim."""
        args = {"server_uuid": server_uuid, "image": image, "name": name}
        await self._call_about_tasks(context, "rebuild_server", **args)

    async def unshelve_server(
        self,
        context: Context,
        server_uuid: str,
        *,
        host: str | None = None,
        zone: str | None = None,
        any_zone: bool = False,
    ) -> None:
        """Start scheduling a shelved server. ``zone`` or ``any_zone`` replaces its own zone."""
        args = {"server_uuid": server_uuid, "host": host, "zone": zone, "any_zone": any_zone}
        await self._call_about_tasks(context, "unshelve_server", **args)

    # A move is stored, and the server's status changed, before its method returns the migration's
    # UUID. A host that is named must still pass the scheduler.

    async def resize_server(
        self, context: Context, server_uuid: str, flavor: Flavor, host: str | None = None
    ) -> str:
        """Start a move to a new flavor. It ends in VERIFY_RESIZE."""
        return await self._move(context, server_uuid, MoveKind.RESIZE, host, flavor)

    async def migrate_server(
        self, context: Context, server_uuid: str, host: str | None = None
    ) -> str:
        """Start a cold migration. It ends in VERIFY_RESIZE."""
        return await self._move(context, server_uuid, MoveKind.COLD, host)

    async def live_migrate_server(
        self, context: Context, server_uuid: str, host: str | None = None
    ) -> str:
        return await self._move(context, server_uuid, MoveKind.LIVE, host)

    async def evacuate_server(
        self, context: Context, server_uuid: str, host: str | None = None, *, stopped: bool = False
    ) -> str:
        """Start building a server again, away from its dead host. It may be left stopped."""
        if stopped:
            args = {"server_uuid": server_uuid, "kind": MoveKind.EVACUATION, "host": host}
            return await self._call_about_tasks(
                context, "move_server", **args, flavor=None, stopped=True
            )
        return await self._move(context, server_uuid, MoveKind.EVACUATION, host)

    async def confirm_resize(self, context: Context, server_uuid: str) -> None:
        await self._call_with_uuid(context, "decide_resize", server_uuid=server_uuid, keep=True)

    async def revert_resize(self, context: Context, server_uuid: str) -> None:
        await self._call_with_uuid(context, "decide_resize", server_uuid=server_uuid, keep=False)

    async def get_migrations(self, context: Context, uuids: Sequence[str]) -> list[MigrationInfo]:
        """Describe moves, with the reason for any that failed. Unknown UUIDs are left out."""
        found = await self._call_about_moves(context, "get_migrations", uuids=uuids)
        return _migrations().validate_python(found)

    async def set_host_disabled(
        self, context: Context, host: str, disabled: bool, reason: str | None = None
    ) -> None:
        await self._call(context, "set_host_disabled", host=host, disabled=disabled, reason=reason)

    # What follows is for compute agents.

    async def report_result(
        self, context: Context, host_uuid: str, attempt: Attempt, failure: str | None
    ) -> bool:
        """Report how a step ended. Return whether the server is on this host."""
        args = {"host_uuid": host_uuid, "attempt": attempt, "failure": failure}
        return bool(await self._call(self._as_holder(context), "report_result", **args))

    async def is_step_due(self, context: Context, host_uuid: str, attempt: Attempt) -> bool:
        """Return whether the conductor still wants this host to do this step."""
        args = {"host_uuid": host_uuid, "attempt": attempt}
        return bool(await self._call_about_moves(self._as_holder(context), "is_step_due", **args))

    async def find_disowned(
        self, context: Context, host_uuid: str, guests: Sequence[str]
    ) -> list[str]:
        """Return those of a host's guests that the conductor says do not belong there."""
        return list(await self._call(context, "find_disowned", host_uuid=host_uuid, guests=guests))

    async def find_stale(
        self, context: Context, host_uuid: str, guests: Sequence[str]
    ) -> list[str]:
        """Return those of a host's guests that are disowned, or are being evacuated from it."""
        if not self._client.can_send_version(self.OLD_COPIES):
            return await self.find_disowned(context, host_uuid, guests)
        args = {"host_uuid": host_uuid, "guests": guests}
        return list(await self._client.call(context, "find_stale", args, version=self.OLD_COPIES))

    async def stop_old_copy(self, context: Context, host_uuid: str, uuid: str) -> OldCopy | None:
        """If a guest is being evacuated from a host, have its stop recorded, and describe it."""
        if not self._client.can_send_version(self.OLD_COPIES):
            return None
        args = {"host_uuid": host_uuid, "server_uuid": uuid}
        copy = await self._client.call(context, "stop_old_copy", args, version=self.OLD_COPIES)
        return OldCopy(**copy) if copy else None

    async def object_backport_versions(
        self, context: Context, objinst: Json, object_versions: Mapping[str, str]
    ) -> Json:
        """Have the conductor convert an object to the versions that this process can read."""
        older: Json = await self._call(
            context, "object_backport_versions", objinst=objinst, object_versions=object_versions
        )
        return older

    async def _move(
        self,
        context: Context,
        server_uuid: str,
        kind: MoveKind,
        host: str | None,
        flavor: Flavor | None = None,
    ) -> str:
        return await self._call_with_uuid(
            context, "move_server", server_uuid=server_uuid, kind=kind, host=host, flavor=flavor
        )

    async def _call_with_uuid(self, context: Context, method: str, /, **args: object) -> str:
        """Send a request with a new UUID, by which the conductor recognises a repeat."""
        request_uuid = str(uuid.uuid4())
        await self._call_about_moves(context, method, uuid=request_uuid, **args)
        return request_uuid

    async def _call_about_moves(self, context: Context, method: str, /, **args: object) -> Any:
        self._check_cap(NO_MOVES, self.MOVES)
        return await self._client.call(context, method, args, version=self.MOVES)

    async def _call_about_tasks(self, context: Context, method: str, /, **args: object) -> str:
        self._check_cap(NO_TASKS, self.TASKS)
        request_uuid = str(uuid.uuid4())
        await self._client.call(context, method, args | {"uuid": request_uuid}, version=self.TASKS)
        return request_uuid

    def _as_holder(self, context: Context) -> Context:
        return replace(context, holder=self._holder) if self._holder else context

    def _check_cap(self, refused: str, least: str) -> None:
        if not self._client.can_send_version(least):
            raise too_old(refused, "conductor", self._client.version_cap, least)

    async def _call(self, context: Context, method: str, /, **args: object) -> Any:
        return await self._client.call(context, method, args, version="1.0")


def check_upgraded(levels: Levels, refused: str) -> None:
    """Raise while a conductor or scheduler that knows nothing of tasks or quotas may be running."""
    if not is_compatible(cap := levels.cap("conductor"), ConductorAPI.TASKS):
        raise too_old(refused, "conductor", cap, ConductorAPI.TASKS)
    for kind in ("conductor", "scheduler", "api"):
        release = RELEASES.get(oldest := levels.oldest.get(kind, 0))
        if release and not is_compatible(release.conductor, ConductorAPI.TASKS):
            raise Conflict(
                f"{refused} while any {kind} of service version {oldest} is running. "
                "Finish the upgrade first."
            )


def too_old(refused: str, kind: str, cap: str | None, least: str) -> Conflict:
    """Return the error for what a version cap forbids. ``refused`` begins the message."""
    return Conflict(
        f"{refused} while {kind} RPC is capped at {cap}: that needs {least}. "
        f"Finish the upgrade, or raise [upgrade_levels] {kind}."
    )


@functools.cache
def _migrations() -> pydantic.TypeAdapter[list[MigrationInfo]]:
    return pydantic.TypeAdapter(list[MigrationInfo])


@functools.cache
def _servers() -> pydantic.TypeAdapter[list[ServerInfo]]:
    return pydantic.TypeAdapter(list[ServerInfo])
