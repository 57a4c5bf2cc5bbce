"""Carrying out the steps of operations. A step that goes wrong is left for its lease to expire."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Coroutine, Iterable, Sequence
from typing import Any, Self

import orjson

from ..objects.errors import KilonovaError, Superseded, Unavailable
from ..objects.messages.servers import Attempt, Route, Stage
from ..rpc import RPC_FAILURES, Context, current_request_id
from ..rpc.compute import ComputeAPI
from ..rpc.scheduler import SchedulerAPI
from ..store import Store
from ..store.records import Step
from .destinations import Destinations
from .operations.actions import CloseAbandoned
from .operations.leases import DueStep, OperationLimits, Refuse, Renew, TakeOver
from .operations.lookups import abandoned_actions, expired_operations
from .operations.steps import AT_SOURCE, DELETING
from .request_specs import spec_with

LOG = logging.getLogger(__name__)

MAX_IN_FLIGHT = 20_000  # servers, as one request may hold many
_STOP_SECONDS = 5


class OperationRunner:
    """Runs while entered."""

    def __init__(
        self, store: Store, rules: OperationLimits, scheduler: SchedulerAPI, compute: ComputeAPI
    ) -> None:
        self._store = store
        self._rules = rules
        self._destinations = Destinations(store, rules, scheduler)
        self._compute = compute
        self._running: dict[asyncio.Task[None], Sequence[DueStep]] = {}
        self._in_hand = 0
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

    def check_room(self) -> None:
        if self._in_hand >= MAX_IN_FLIGHT:
            raise Unavailable(
                f"The conductor is overloaded: {self._in_hand:,} servers wait for the scheduler "
                "or the broker. Try again later."
            )

    async def learn_silent_hosts(self) -> frozenset[str]:
        self.silent_hosts = await self._store.liveness.silent()
        return self.silent_hosts

    def start(self, tasks: Iterable[DueStep]) -> None:
        """Begin each step in the background. Servers that were asked for together stay so."""
        batches: defaultdict[object, list[DueStep]] = defaultdict(list)
        for task in tasks:
            operation = task.operation
            if operation.step is not Step.SCHEDULE:
                self._spawn(self._send(task), [task])
            elif operation.failures:
                self._spawn(self._schedule([task]), [task])
            else:
                batches[operation.uuid, operation.epoch].append(task)
        for batch in batches.values():
            self._spawn(self._schedule(batch), batch)

    async def _schedule(self, tasks: Sequence[DueStep]) -> None:
        operations = [task.operation for task in tasks]
        try:
            assignment = await self._destinations.find(_context(tasks[0]), tasks)
        except Superseded:  # one of them was deleted, and the others still want hosts
            remaining = await self._store.write(Renew(self._rules, operations))
            self.start(remaining if len(remaining) < len(tasks) else [])
        except Unavailable:
            raise
        except KilonovaError as refusal:
            self.start(await self._store.write(Refuse(self._rules, operations, str(refusal))))
        else:
            self.start(await self._store.write(assignment))

    async def _send(self, task: DueStep) -> None:
        operation, migration, context = task.operation, task.migration, _context(task)
        attempt = Attempt(operation.server_uuid, operation.uuid, operation.epoch)
        if operation.step in DELETING:
            await self._compute.destroy_server(context, task.host, attempt)
        elif migration is None:
            await self._compute.build_server(
                context,
                task.host,
                attempt,
                name=task.server.name,
                node=task.node,
                request_spec=orjson.loads(task.server.request_spec),
                allocations=task.allocations or {},
            )
        else:
            assert migration.destination is not None
            hosts = migration.source.host, migration.destination.host
            flavor = migration.old_flavor if operation.step in AT_SOURCE else migration.new_flavor
            await self._compute.move_server(
                context,
                task.host,
                attempt,
                stage=Stage(operation.step),
                route=Route(migration.uuid, migration.kind, *hosts),
                name=task.server.name,
                node=task.node,
                request_spec=spec_with(task, flavor),
                allocations=task.allocations or {},
            )

    async def _sweep_for_ever(self) -> None:
        while True:
            await _logging_failure("Looking for stalled operations", self._sweep())
            await asyncio.sleep(min(self._rules.lease_time / 3, self._store.liveness.interval))

    async def _sweep(self) -> None:
        """Renew the leases that we are waiting on the scheduler for, and take over expired ones."""
        store, rules = self._store, self._rules
        now = store.clock()
        if ours := [
            task.operation
            for tasks in self._running.values()
            for task in tasks
            if task.operation.step is Step.SCHEDULE
            and task.operation.lease_until < now + rules.lease_time / 2 < task.operation.deadline
        ]:
            await store.write(Renew(rules, ours))
        silent = await self.learn_silent_hosts()
        if self._in_hand < MAX_IN_FLIGHT:
            taken = [
                store.write(TakeOver(rules, uuid, silent))
                for uuid in await expired_operations(store)
            ]
            self.start(task for tasks in await asyncio.gather(*taken) for task in tasks)
        if abandoned := await abandoned_actions(store):
            await store.write(CloseAbandoned(abandoned))

    def _spawn(self, work: Coroutine[Any, Any, None], tasks: Sequence[DueStep]) -> None:
        what = f"The {tasks[0].operation.step} step of the server {tasks[0].server.uuid}"
        running = asyncio.create_task(_logging_failure(what, work))
        self._running[running] = tasks
        self._in_hand += len(tasks)
        running.add_done_callback(self._forget)

    def _forget(self, running: asyncio.Task[None]) -> None:
        self._in_hand -= len(self._running.pop(running))


async def _logging_failure(what: str, work: Coroutine[Any, Any, None]) -> None:
    try:
        await work
    except (KilonovaError, *RPC_FAILURES) as error:
        LOG.warning("%s will be tried again: %s", what, error)
    except Exception:
        LOG.exception("%s failed, and will be tried again", what)


def _context(task: DueStep) -> Context:
    return Context(
        request_id=current_request_id.get() or f"req-{task.operation.uuid}",
        user_id=task.server.user_id,
        project_id=task.server.project_id,
        operation=task.operation.uuid,
        epoch=task.operation.epoch,
    )
