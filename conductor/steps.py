"""Carrying out the steps of operations. A step that goes wrong is left for its lease to expire."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Coroutine, Iterable, Sequence
from typing import Any, Self

import orjson

from ..objects import Selection, read_spec
from ..objects.errors import KilonovaError, NoValidHost, Superseded, Unavailable
from ..objects.server import Attempt
from ..objects.view import SpecView
from ..providers.flavors import resource_request
from ..providers.groups import ServerGroup
from ..providers.request import Candidate
from ..rpc import RPC_FAILURES, Context, current_request_id
from ..rpc.compute import ComputeAPI
from ..rpc.scheduler import SchedulerAPI
from ..store import Store
from ..store.operations import Assign, Refuse, Renew, Rules, TakeOver, Task
from ..store.records import Operation, Step
from ..store.servers import FitToNode, expired_operations
from .specs import spec_to_schedule

LOG = logging.getLogger(__name__)

MOST_IN_FLIGHT = 20_000
_STOP_SECONDS = 5


class Steps:
    """Runs while entered."""

    def __init__(
        self, store: Store, rules: Rules, scheduler: SchedulerAPI, compute: ComputeAPI
    ) -> None:
        self._store = store
        self._rules = rules
        self._scheduler = scheduler
        self._compute = compute
        self._running: dict[asyncio.Task[None], Sequence[Task]] = {}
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
        if len(self._running) >= MOST_IN_FLIGHT:
            raise Unavailable(f"The conductor has {MOST_IN_FLIGHT} steps in hand. Try again later.")

    def start(self, tasks: Iterable[Task]) -> None:
        """Begin each step in the background. Servers that were asked for together stay so."""
        batches: defaultdict[object, list[Task]] = defaultdict(list)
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

    async def _schedule(self, tasks: Sequence[Task]) -> None:
        operations = [task.operation for task in tasks]
        primitive = spec_to_schedule(tasks)
        spec = read_spec(primitive)
        try:
            if alternates := operations[0].alternates:
                candidates: list[Sequence[Candidate]] = [alternates]
            else:
                uuids = [operation.server_uuid for operation in operations]
                reply = await self._scheduler.select_destinations(
                    _context(tasks[0]), primitive, uuids
                )
                candidates = await asyncio.gather(
                    *(self._candidates(o, s, spec) for o, s in zip(operations, reply, strict=True))
                )
        except Superseded:  # one of them was deleted, and the others still want hosts
            remaining = await self._store.write(Renew(self._rules, operations))
            self.start(remaining if len(remaining) < len(tasks) else [])
        except Unavailable:
            raise
        except KilonovaError as refusal:
            await self._store.write(Refuse(operations, str(refusal)))
        else:
            choices = list(zip(operations, candidates, strict=True))
            self.start(await self._store.write(Assign(self._rules, choices, _group(spec))))

    async def _candidates(
        self, operation: Operation, selections: Sequence[Selection], spec: SpecView
    ) -> Sequence[Candidate]:
        if selections[0].allocation_request:
            return [_candidate(selection) for selection in selections]
        node = selections[0].nodename
        found = await self._store.read(FitToNode(operation, node, resource_request(spec)))
        if found is None:
            raise NoValidHost(f'The scheduler chose "{node}", which is not in this database.')
        return found

    async def _send(self, task: Task) -> None:
        operation, context = task.operation, _context(task)
        attempt = Attempt(operation.server_uuid, operation.uuid, operation.epoch)
        if operation.step is Step.DESTROY:
            await self._compute.destroy_server(context, task.host, attempt)
        else:
            await self._compute.build_server(
                context,
                task.host,
                attempt,
                name=task.server.name,
                node=task.node,
                request_spec=orjson.loads(task.server.request_spec),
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
        self.silent_hosts = silent = await store.liveness.silent()
        if len(self._running) < MOST_IN_FLIGHT:
            taken = [
                store.write(TakeOver(rules, uuid, silent))
                for uuid in await expired_operations(store)
            ]
            self.start(task for tasks in await asyncio.gather(*taken) for task in tasks)

    def _spawn(self, work: Coroutine[Any, Any, None], tasks: Sequence[Task]) -> None:
        what = f"The {tasks[0].operation.step} step of the server {tasks[0].server.uuid}"
        running = asyncio.create_task(_logging_failure(what, work))
        self._running[running] = tasks
        running.add_done_callback(self._running.pop)


async def _logging_failure(what: str, work: Coroutine[Any, Any, None]) -> None:
    try:
        await work
    except (KilonovaError, *RPC_FAILURES) as error:
        LOG.warning("%s will be tried again: %s", what, error)
    except Exception:
        LOG.exception("%s failed, and will be tried again", what)


def _context(task: Task) -> Context:
    return Context(
        request_id=current_request_id.get() or f"req-{task.operation.uuid}",
        user_id=task.server.user_id,
        project_id=task.server.project_id,
        operation=task.operation.uuid,
        epoch=task.operation.epoch,
    )


def _candidate(selection: Selection) -> Candidate:
    assert selection.allocation_request is not None
    request = orjson.loads(selection.allocation_request)
    return Candidate(
        selection.compute_node_uuid,
        {uuid: each["resources"] for uuid, each in request["allocations"].items()},
        {suffix: tuple(uuids) for suffix, uuids in request.get("mappings", {}).items()},
    )


def _group(spec: SpecView) -> ServerGroup | None:
    return ServerGroup.of(spec.group) if spec.group else None
