"""Carrying a drain out, through the Compute API.

It keeps no record: each round plans afresh from what the cloud shows. So it can be stopped at any
moment, and run again.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from ..objects.messages.diagnostics import DrainPlan, PlannedMove
from .diagnostics_client import DiagnosticsClient
from .move_runner import BUSY, UNCONFIRMED, MoveRunner
from .remote import RemoteService

MAX_TRIES = 2  # for each server
_REASON = "Drained by kilonova drain"


class DrainRunner:
    """Disables the hosts of a plan, and moves their servers a few at a time."""

    def __init__(self, cloud: DiagnosticsClient, at_once: int | None = None) -> None:
        self._cloud, self._at_once = cloud, at_once
        self._tries: Counter[tuple[str, str]] = Counter()

    async def carry_out(
        self, plan: DrainPlan, reason: str = _REASON, first: Sequence[PlannedMove] = ()
    ) -> DrainPlan:
        """Return the moves that were made, and the servers that remain or that a move broke.

        The moves in ``first`` are made before any are planned.
        """
        if not plan.hosts:
            return plan
        runner = MoveRunner(self._cloud.compute_for(plan.moved_by), self._at_once)
        for service in await services_of(runner.compute, plan.hosts):
            if service["status"] != "disabled":  # one that is keeps its reason
                await set_service(runner.compute, service, "disabled", disabled_reason=reason)
        await self._make(runner, first)
        while True:
            plan = await self._cloud.ask(DrainPlan, "/drain", {"hosts": plan.hosts})
            left_over = [s for s in plan.stuck if s.code in (BUSY, UNCONFIRMED)]
            left_over = [s for s in left_over if self._tries[s.server.uuid, s.code] < MAX_TRIES]
            moves = [m for m in plan.moves if self._tries[m.server.uuid, "move"] < MAX_TRIES]
            if not (left_over or moves):
                stuck = [*plan.stuck, *map(runner.failure, plan.moves), *runner.broken]
                return replace(plan, moves=runner.moved, stuck=stuck)
            await self._make(runner, moves)
            self._tries.update((each.server.uuid, each.code) for each in left_over)
            await runner.finish(left_over)

    async def _make(self, runner: MoveRunner, moves: Sequence[PlannedMove]) -> None:
        # Every plan would name a faulty host again. Left to itself, a move tries the alternates.
        tried = [move.server.uuid for move in moves if self._tries[move.server.uuid, "move"]]
        self._tries.update((move.server.uuid, "move") for move in moves)
        await runner.make(moves, anywhere=tried)


async def services_of(compute: RemoteService, hosts: Collection[str]) -> list[dict[str, Any]]:
    """Return the compute services of some hosts."""
    listed, wanted = await compute.get("/os-services", binary="nova-compute"), set(hosts)
    return [service for service in listed["services"] if service["host"] in wanted]


async def set_service(
    compute: RemoteService, service: dict[str, Any], status: str, **more: str
) -> None:
    await compute.request("PUT", f"/os-services/{service['id']}", {"status": status, **more})
