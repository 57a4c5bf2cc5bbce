"""Carrying rolling maintenance out: each wave is emptied, maintained and enabled again.

Each wave is planned just before it begins. The hosts that it disables get a reason of their own,
by which a later run knows the wave that was interrupted.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..objects.errors import InvalidRequest, Unavailable
from ..objects.messages.diagnostics import DrainPlan, FleetMap, UnmovableServer
from ..objects.messages.plans import RollingPlan, Wave
from .diagnostics_client import DiagnosticsClient
from .drain_runner import DrainRunner, services_of, set_service
from .move_runner import BUSY, UNCONFIRMED, MoveRunner
from .remote import RemoteService

REASON = "In a wave of kilonova drain --rolling"
RETURN_SECONDS = 3600  # for a wave's hosts to be up again
_FIRST_POLL, _SLOWEST_POLL = 0.05, 5.0


class FinishedHosts:
    """The hosts whose maintenance is over. A file, if there is one, has a name on each line."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        try:
            lines = path.read_text("utf-8-sig").splitlines() if path and path.exists() else []
        except (OSError, UnicodeDecodeError) as error:
            raise InvalidRequest(f"{path} cannot be read: {error}") from None
        self.names = [name for line in lines if (name := line.strip())]

    def add(self, hosts: Sequence[str]) -> None:
        self.names += hosts
        try:
            if self._path:
                self._path.write_text("".join(f"{name}\n" for name in self.names), "utf-8")
        except OSError as error:
            raise InvalidRequest(f"{self._path} cannot be written: {error.strerror}") from None


class WaveRunner:
    """Runs waves until every host is finished, or none of the rest can be emptied."""

    def __init__(
        self,
        cloud: DiagnosticsClient,
        maintain: Callable[[Sequence[str]], Awaitable[None]],
        finished: FinishedHosts,
        at_once: int | None = None,
    ) -> None:
        self._cloud, self._maintain, self._finished = cloud, maintain, finished
        self._at_once = at_once

    async def carry_out(self, asked: Mapping[str, object]) -> RollingPlan:
        """Return the waves that were run, and the hosts that were passed over."""
        self._finished.add([])  # a file that cannot be written is found before anything changes
        plan = await self._next(asked, [])
        compute = self._cloud.compute_for(plan.moved_by)
        waves, failed, stuck = list[Wave](), list[str](), list[UnmovableServer]()
        services = await services_of(compute, plan.hosts)
        interrupted = [s["host"] for s in services if s["disabled_reason"] == REASON]
        await self._enable(compute, set(interrupted).intersection(self._finished.names))
        if interrupted := sorted(set(interrupted).difference(self._finished.names)):
            plan = replace(plan, waves=[Wave(interrupted, [])])
        while True:
            if not plan.waves:
                left_over = [each for each in plan.stuck if each.code in (BUSY, UNCONFIRMED)]
                await MoveRunner(compute, self._at_once).finish(left_over)
                if not (left_over and (plan := await self._next(asked, failed)).waves):
                    blocked = sorted([*plan.blocked, *failed])
                    return replace(plan, waves=waves, blocked=blocked, stuck=[*plan.stuck, *stuck])
            wave = plan.waves[0]
            was_up = await self._hosts_that_are("up", "disabled") & set(wave.hosts)
            drained = await DrainRunner(self._cloud, self._at_once).carry_out(
                DrainPlan(wave.hosts, [], [], plan.moved_by), REASON, wave.moves
            )
            stuck += drained.stuck
            occupied = {each.source for each in drained.stuck}
            failed += [host for host in wave.hosts if host in occupied]
            if emptied := [host for host in wave.hosts if host not in occupied]:
                await self._maintain(emptied)
                self._finished.add(emptied)
            waves.append(Wave(emptied, drained.moves))
            await self._until(was_up, "up", "disabled")
            await self._enable(compute, wave.hosts)
            plan = await self._next(asked, failed)

    async def _next(self, asked: Mapping[str, object], failed: list[str]) -> RollingPlan:
        body = {**asked, "done": [*self._finished.names, *failed], "max_waves": 1}
        return await self._cloud.ask(RollingPlan, "/waves", body)

    async def _enable(self, compute: RemoteService, hosts: Collection[str]) -> None:
        """Enable the hosts that a wave disabled, and wait until the scheduler knows it."""
        ours = [s for s in await services_of(compute, hosts) if s["disabled_reason"] == REASON]
        for service in ours:
            await set_service(compute, service, "enabled")
        await self._until({service["host"] for service in ours}, "up", "down")

    async def _hosts_that_are(self, *states: str) -> set[str]:
        fleet = await self._cloud.ask(FleetMap, "/fleet")
        return {h for h, state in zip(fleet.hosts, fleet.states, strict=True) if state in states}

    async def _until(self, hosts: set[str], *states: str) -> None:
        pause, deadline = _FIRST_POLL, time.monotonic() + RETURN_SECONDS
        while hosts and (late := hosts - await self._hosts_that_are(*states)):
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"{', '.join(sorted(late))} did not come back within {RETURN_SECONDS} s. "
                    "No further wave was begun."
                )
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, _SLOWEST_POLL)
