"""Carrying out the steps of operations.

A step that goes wrong is only logged. Its lease then expires, and some conductor repeats it.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Coroutine, Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

from ..objects.errors import KilonovaError, Superseded, Unavailable
from ..objects.messages.servers import Attempt, Route, Stage, Task
from ..rpc import RPC_FAILURES, Context, current_request_id
from ..rpc.compute import ComputeAPI
from ..rpc.scheduler import SchedulerAPI
from ..store import Store
from ..store.queries.operations import abandoned_actions, expired_operations
from ..store.records import Step
from .admission import Admission
from .destinations import Destinations
from .operations.actions import CloseAbandoned
from .operations.build import AssignBuild
from .operations.leases import Refuse, Renew, TakeOver
from .operations.move import AssignMove
from .operations.steps import AT_SOURCE, DELETING, TASKS, DueStep, OperationLimits
from .request_specs import stored_spec

LOG = logging.getLogger(__name__)

_ASSIGNED_AT_ONCE, _RENEWED_AT_ONCE = 100, 1000  # servers in a write, which other writes wait for
_STOP_SECONDS = 5


class OperationRunner:
    """Sends each due step of a build, move, task or delete, and takes over expired ones.

    It runs while it is entered as a context manager. ``silent_hosts`` has the UUIDs of the hosts
    whose heartbeats had stopped when it last looked.
    """

    def __init__(
        self, store: Store, limits: OperationLimits, scheduler: SchedulerAPI, compute: ComputeAPI
    ) -> None:
        self._store = store
        self._limits = limits
        self._destinations = Destinations(store, limits, scheduler)
        self._compute = compute
        self._running: dict[asyncio.Task[None], Sequence[DueStep]] = {}
        self.admission = Admission()
        self.silent_hosts: frozenset[str] = frozenset()

    async def __aenter__(self) -> Self:
        self._sweeper = asyncio.create_task(self._sweep_for_ever())
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._sweeper.cancel()
        deadline = (now := asyncio.get_running_loop().time)() + _STOP_SECONDS
        while self._running and now() < deadline:
            await asyncio.wait(self._running, timeout=deadline - now())
        for running in self._running:
            running.cancel()
        await asyncio.wait([self._sweeper, *self._running])

    async def refresh_silent_hosts(self) -> frozenset[str]:
        """Read which hosts' heartbeats have stopped, and return their UUIDs."""
        self.silent_hosts = await self._store.liveness.silent()
        return self.silent_hosts

    def start(self, due_steps: Iterable[DueStep]) -> None:
        """Begin each step in the background. The servers of one request are scheduled together."""
        batches: defaultdict[object, list[DueStep]] = defaultdict(list)
        for due in due_steps:
            operation = due.operation
            if operation.step is not Step.SCHEDULE:
                self._spawn(self._send(due), [due])
            elif operation.failures:
                self._spawn(self._schedule([due]), [due])
            else:
                batches[operation.uuid, operation.epoch].append(due)
        for batch in batches.values():
            self._spawn(self._schedule(batch), batch)

    async def _schedule(self, batch: Sequence[DueStep]) -> None:
        """Find hosts for a batch, store the outcome, and start the steps that follow."""
        operations = [due.operation for due in batch]
        try:
            assignment = await self._destinations.find(_context(batch[0]), batch)
        except Superseded:  # one of them was deleted, and the others still want hosts
            remaining = await self._store.write(Renew(self._limits, operations))
            self.start(remaining if len(remaining) < len(batch) else [])
        except Unavailable:
            raise
        except KilonovaError as refusal:
            self.start(await self._store.write(Refuse(self._limits, operations, str(refusal))))
        else:
            await self._assign(batch[0].server.project_id, assignment)

    async def _assign(self, project_id: str, assignment: AssignBuild | AssignMove) -> None:
        """Store the hosts. The claims of a large build are all made, so it can go on in parts."""
        if isinstance(assignment, AssignMove):
            self.start(await self._store.write(assignment))
            return
        for first in range(0, len(assignment.candidates), _ASSIGNED_AT_ONCE):
            part = assignment.candidates[first : first + _ASSIGNED_AT_ONCE]
            async with self.admission.turn_to_write(project_id, len(part)):
                self.start(await self._store.write(replace(assignment, candidates=part)))

    async def _send(self, due: DueStep) -> None:
        """Send a step to the agent that is to do it. Its result comes to ``report_result``."""
        operation, migration, context = due.operation, due.migration, _context(due)
        attempt = Attempt(operation.server_uuid, operation.uuid, operation.epoch)
        if operation.step in DELETING:
            await self._compute.destroy_server(context, due.host, attempt)
        elif operation.step is Step.DROP_COPY:
            await self._compute.drop_copy(context, due.host, attempt)
        elif operation.step in TASKS:
            task = Task(operation.step)
            await self._compute.run_task(
                context,
                due.host,
                attempt,
                task=task,
                name=due.server.name,
                node=due.node,
                request_spec=stored_spec(due.server).primitive,
                allocations=due.allocations or {},
                then=Task.to_leave(due.server.state) if task is Task.REBUILD else None,
            )
        elif migration is None:
            await self._compute.build_server(
                context,
                due.host,
                attempt,
                name=due.server.name,
                node=due.node,
                request_spec=stored_spec(due.server).primitive,
                allocations=due.allocations or {},
            )
        else:
            # An evacuation that found no destination may still have a guest to restore.
            destination = migration.destination.host if migration.destination else ""
            flavor = migration.old_flavor if operation.step in AT_SOURCE else migration.new_flavor
            states = {Step.RECEIVE: migration.state_after, Step.RESTORE: due.server.state}
            await self._compute.move_server(
                context,
                due.host,
                attempt,
                stage=Stage(operation.step),
                route=Route(migration.uuid, migration.kind, migration.source.host, destination),
                name=due.server.name,
                node=due.node,
                request_spec=stored_spec(due.server).with_flavor(flavor).primitive,
                allocations=due.allocations or {},
                then=Task.to_leave(states.get(operation.step)),
            )

    async def _sweep_for_ever(self) -> None:
        while True:
            await _logging_failure("Looking for stalled operations", self._sweep())
            await asyncio.sleep(min(self._limits.lease_time / 3, self._store.liveness.interval))

    async def _sweep(self) -> None:
        """Renew the leases of our steps that wait for the scheduler, and take over expired ones."""
        store, limits = self._store, self._limits
        now = store.clock()
        ours = [
            due.operation
            for batch in self._running.values()
            for due in batch
            if due.operation.step is Step.SCHEDULE
            and due.operation.lease_until < now + limits.lease_time / 2 < due.operation.deadline
        ]
        for first in range(0, len(ours), _RENEWED_AT_ONCE):
            await store.write(Renew(limits, ours[first : first + _RENEWED_AT_ONCE]))
        silent = await self.refresh_silent_hosts()
        if not self.admission.is_full:
            takeovers = [
                _logging_failure(f"The takeover of {uuid}", self._take_over(uuid, silent))
                for uuid in await expired_operations(store)
            ]
            await asyncio.gather(*takeovers)
        if abandoned := await abandoned_actions(store):
            await store.write(CloseAbandoned(abandoned))

    async def _take_over(self, uuid: str, silent_hosts: frozenset[str]) -> None:
        self.start(await self._store.write(TakeOver(self._limits, uuid, silent_hosts)))

    def _spawn(self, work: Coroutine[Any, Any, None], batch: Sequence[DueStep]) -> None:
        what = f"The {batch[0].operation.step} step of the server {batch[0].server.uuid}"
        running = asyncio.create_task(_logging_failure(what, work))
        self._running[running] = batch
        self.admission.add(batch[0].server.project_id, len(batch))
        running.add_done_callback(self._forget)

    def _forget(self, running: asyncio.Task[None]) -> None:
        batch = self._running.pop(running)
        self.admission.remove(batch[0].server.project_id, len(batch))


async def _logging_failure(what: str, work: Coroutine[Any, Any, None]) -> None:
    try:
        await work
    except (KilonovaError, *RPC_FAILURES) as error:
        LOG.warning("%s will be tried again: %s", what, error)
    except Exception:
        LOG.exception("%s failed, and will be tried again", what)


def _context(due: DueStep) -> Context:
    return Context(
        request_id=current_request_id.get() or f"req-{due.operation.uuid}",
        user_id=due.server.user_id,
        project_id=due.server.project_id,
        operation=due.operation.uuid,
        epoch=due.operation.epoch,
    )
