"""Making a plan's moves through a Compute API, kilonova's or Nova's, a few at a time."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from ..concurrency import task_group
from ..objects.messages.diagnostics import PlannedMove, UnmovableServer
from ..objects.messages.servers import MoveKind
from ..runtime.progress import progress
from .remote import RemoteError, RemoteService

W = TypeVar("W", PlannedMove, UnmovableServer)

AT_ONCE = 8
TIMEOUT_SECONDS = 3600  # for one server to come to rest
BUSY, UNCONFIRMED = "server.busy", "move.unconfirmed"
_FIRST_POLL, _SLOWEST_POLL = 0.05, 2.0
_ACTIONS = {
    MoveKind.LIVE: "os-migrateLive",
    MoveKind.COLD: "migrate",
    MoveKind.EVACUATION: "evacuate",
}
_REFUSALS = (400, 404, 409)  # about one server. Any other failure ends the run
_UNSETTLED = ("BUILD", "RESIZE", "REVERT_RESIZE", "MIGRATING", "REBUILD")
_ENDED = ("finished", "confirmed", "reverted", "completed", "done", "error", "failed", "cancelled")


class MoveRunner:
    """Makes moves, and remembers how each one ended."""

    def __init__(self, compute: RemoteService, at_once: int | None = None) -> None:
        self.compute = compute
        self.moved: list[PlannedMove] = []
        self.broken: list[UnmovableServer] = []  # those that a move left in ERROR
        self._faults: dict[str, str] = {}
        self._turns = asyncio.Semaphore(at_once or AT_ONCE)

    async def make(self, moves: Sequence[PlannedMove], anywhere: Iterable[str] = ()) -> None:
        """Make moves. The scheduler chooses for the servers whose UUIDs are in ``anywhere``.

        A move waits for the earlier ones that leave its destination, as it may need their room.
        """
        unnamed = set(anywhere)
        leaving: defaultdict[str, list[asyncio.Event]] = defaultdict(list)
        needs, ended = {}, {move: asyncio.Event() for move in moves}
        for move in moves:
            needs[move] = leaving[move.destination].copy()
            leaving[move.source].append(ended[move])

        async def in_turn(move: PlannedMove) -> None:
            try:
                for earlier in needs[move]:
                    await earlier.wait()
                async with self._turns:
                    await self._move(move, move.server.uuid not in unnamed)
            finally:
                ended[move].set()

        await self._each("Moving servers", in_turn, moves)

    async def finish(self, left_over: Sequence[UnmovableServer]) -> None:
        """Confirm the moves that wait for it, and wait for the busy servers.

        Only the next plan can say whether the move of a busy server is ours to confirm.
        """

        async def in_turn(stuck: UnmovableServer) -> None:
            async with self._turns:
                end = self._confirm if stuck.code == UNCONFIRMED else self._at_rest
                await end(stuck.server.uuid)

        await self._each("Waiting for servers", in_turn, left_over)

    def failure(self, move: PlannedMove) -> UnmovableServer:
        """Describe a move that was tried, and left its server where it was."""
        fault = self._faults.get(move.server.uuid, "")
        return UnmovableServer(move.server, move.source, "move.failed", fault)

    async def _each(self, what: str, do: Callable[[W], Awaitable[None]], work: Sequence[W]) -> None:
        async def counted(each: W, advance: Callable[[int], None]) -> None:
            try:
                await do(each)
            except RemoteError as error:
                if error.status not in _REFUSALS:
                    raise
                self._faults[each.server.uuid] = str(error)
            advance(1)

        with progress(what, len(work)) as advance:
            async with task_group() as tasks:
                for each in work:
                    tasks.create_task(counted(each, advance))

    async def _move(self, move: PlannedMove, is_named: bool) -> None:
        uuid, arguments = move.server.uuid, {"host": move.destination} if is_named else {}
        live = {"host": None, "block_migration": "auto"} if move.kind is MoveKind.LIVE else {}
        await self._act(uuid, _ACTIONS[move.kind], live | arguments)
        status, host = await self._at_rest(uuid)
        if status == "VERIFY_RESIZE":
            await self._confirm(uuid)
        if host in (move.source, None):
            self._faults[uuid] = await self._fault(uuid)
        elif status == "ERROR":
            reason = f"It left {move.source}, and is in ERROR. {await self._fault(uuid)}"
            self.broken.append(UnmovableServer(move.server, str(host), "move.error", reason))
        else:
            self.moved.append(replace(move, destination=str(host)))

    async def _confirm(self, uuid: str) -> None:
        await self._act(uuid, "confirmResize", None)
        await self._at_rest(uuid, "VERIFY_RESIZE")

    async def _act(self, uuid: str, action: str, arguments: object) -> None:
        await self.compute.request("POST", f"/servers/{uuid}/action", {action: arguments})

    async def _at_rest(self, uuid: str, *unsettled: str) -> tuple[str, str | None]:
        """Return a server's status and host, once nothing more is happening to it."""

        async def resting() -> Any:
            server = (await self.compute.get(f"/servers/{uuid}"))["server"]
            is_busy = server["status"] in _UNSETTLED + unsettled or server["OS-EXT-STS:task_state"]
            return None if is_busy else server

        pause, deadline = _FIRST_POLL, time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            # Nova frees the source, and records an evacuation's host, after the task has ended.
            if await resting() and await self._has_ended(uuid) and (server := await resting()):
                return server["status"], server["OS-EXT-SRV-ATTR:host"]
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, _SLOWEST_POLL)
        raise RemoteError(
            f"The server {uuid} is still busy after {TIMEOUT_SECONDS} s. Run this again later."
        )

    async def _has_ended(self, uuid: str) -> bool:
        latest = await self.compute.get("/os-migrations", instance_uuid=uuid, limit=1)
        return all(migration["status"] in _ENDED for migration in latest["migrations"])

    async def _fault(self, uuid: str) -> str:
        """Return why the server's last action failed."""
        path = f"/servers/{uuid}/os-instance-actions"
        for action in (await self.compute.get(path, limit=1))["instanceActions"]:
            shown = await self.compute.get(f"{path}/{action['request_id']}")
            if details := [e["details"] for e in shown["instanceAction"]["events"] if e["details"]]:
                return " ".join(dict.fromkeys(details))
        return "The move did not take place."
