"""Carrying a drain out, through the Compute API.

It keeps no record: each round plans afresh from what the cloud shows. So it can be stopped at any
moment, and run again.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from ..objects.messages.diagnostics import DrainPlan, PlannedMove, UnmovableServer
from ..objects.messages.servers import MoveKind
from ..runtime.progress import progress
from .diagnostics_client import DiagnosticsClient
from .remote import RemoteError

AT_ONCE = 8
MAX_TRIES = 2  # for each server
TIMEOUT_SECONDS = 3600  # for one server to come to rest
_FIRST_POLL, _SLOWEST_POLL = 0.05, 2.0
_REASON = "Drained by kilonova drain"
_ACTIONS = {
    MoveKind.LIVE: "os-migrateLive",
    MoveKind.COLD: "migrate",
    MoveKind.EVACUATION: "evacuate",
}
_REFUSALS = (400, 404, 409)  # about one server. Any other failure ends the drain
_LEFT_OVER = ("server.busy", "move.unconfirmed")


class DrainRunner:
    """Disables the hosts of a plan, and moves their servers a few at a time."""

    def __init__(self, cloud: DiagnosticsClient) -> None:
        self._cloud, self._compute = cloud, cloud.compute
        self._tries: Counter[tuple[str, str]] = Counter()
        self._faults: dict[str, str] = {}
        self._moved: list[PlannedMove] = []
        self._broken: list[UnmovableServer] = []

    async def carry_out(self, plan: DrainPlan) -> DrainPlan:
        """Return the moves that were made, and the servers that remain or that a move broke."""
        hosts = plan.hosts
        if not hosts:
            return plan
        await self._disable(hosts)
        while True:
            plan = await self._cloud.ask(DrainPlan, "/drain", {"hosts": hosts})
            work: list[PlannedMove | UnmovableServer] = [
                s for s in plan.stuck if s.code in _LEFT_OVER
            ]
            work += plan.moves
            if not (work := [each for each in work if self._tries[_key(each)] < MAX_TRIES]):
                failed = [
                    UnmovableServer(
                        m.server, m.source, "move.failed", self._faults.get(m.server.uuid, "")
                    )
                    for m in plan.moves
                ]
                return DrainPlan(hosts, self._moved, [*plan.stuck, *failed, *self._broken])
            with progress("Moving servers", len(work)) as advance:
                await self._round(work, advance)

    async def _disable(self, hosts: Sequence[str]) -> None:
        """Disable the hosts. One that is disabled already keeps its reason."""
        wanted, change = set(hosts), {"status": "disabled", "disabled_reason": _REASON}
        for service in (await self._compute.get("/os-services", binary="nova-compute"))["services"]:
            if service["host"] in wanted and service["status"] != "disabled":
                await self._compute.request("PUT", f"/os-services/{service['id']}", change)

    async def _round(
        self, work: Sequence[PlannedMove | UnmovableServer], advance: Callable[[int], None]
    ) -> None:
        waiting = iter(work)

        async def take_turns() -> None:
            for each in waiting:
                self._tries[_key(each)] += 1
                try:
                    await (
                        self._move(each) if isinstance(each, PlannedMove) else self._finish(each)
                    )
                except RemoteError as error:
                    if error.status not in _REFUSALS:
                        raise
                    self._faults[each.server.uuid] = str(error)
                advance(1)

        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(AT_ONCE):
                    workers.create_task(take_turns())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _move(self, move: PlannedMove) -> None:
        # Every plan would name a faulty host again. Left to itself, a move tries the alternates.
        named = move.destination if self._tries[_key(move)] == 1 else None
        uuid, arguments = move.server.uuid, {"host": named}
        if move.kind is MoveKind.LIVE:
            arguments["block_migration"] = "auto"
        await self._act(uuid, _ACTIONS[move.kind], arguments)
        status, host = await self._at_rest(uuid)
        if status == "VERIFY_RESIZE":
            await self._confirm(uuid)
        if host in (move.source, None):
            self._faults[uuid] = await self._fault(uuid)
        elif status == "ERROR":
            reason = f"It left {move.source}, and is in ERROR. {await self._fault(uuid)}"
            self._broken.append(UnmovableServer(move.server, str(host), "move.error", reason))
        else:
            self._moved.append(replace(move, destination=str(host)))

    async def _finish(self, stuck: UnmovableServer) -> None:
        """Confirm a move that waits for it, or wait for a busy server.

        Only the next plan can say whether the move of a busy server is ours to confirm.
        """
        if stuck.code == "move.unconfirmed":
            await self._confirm(stuck.server.uuid)
        else:
            await self._at_rest(stuck.server.uuid)

    async def _confirm(self, uuid: str) -> None:
        await self._act(uuid, "confirmResize", None)
        await self._at_rest(uuid, waiting_counts=False)

    async def _act(self, uuid: str, action: str, arguments: object) -> None:
        await self._compute.request("POST", f"/servers/{uuid}/action", {action: arguments})

    async def _at_rest(self, uuid: str, waiting_counts: bool = True) -> tuple[str, str | None]:
        """Return a server's status and host, once nothing more is happening to it."""
        resting = ("ACTIVE", "ERROR", *(["VERIFY_RESIZE"] if waiting_counts else []))
        pause, deadline = _FIRST_POLL, time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            server = (await self._compute.get(f"/servers/{uuid}"))["server"]
            if server["status"] in resting and not server["OS-EXT-STS:task_state"]:
                return server["status"], server["OS-EXT-SRV-ATTR:host"]
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, _SLOWEST_POLL)
        raise RemoteError(
            f"The server {uuid} is still busy after {TIMEOUT_SECONDS} s. Drain again later."
        )

    async def _fault(self, uuid: str) -> str:
        """Return why the server's last action failed."""
        path = f"/servers/{uuid}/os-instance-actions"
        for action in (await self._compute.get(path, limit=1))["instanceActions"]:
            shown = await self._compute.get(f"{path}/{action['request_id']}")
            if details := [e["details"] for e in shown["instanceAction"]["events"] if e["details"]]:
                return " ".join(dict.fromkeys(details))
        return "The move did not take place."


def _key(work: PlannedMove | UnmovableServer) -> tuple[str, str]:
    return work.server.uuid, "move" if isinstance(work, PlannedMove) else work.code
