"""The agent's RPC methods. A call to any of them may arrive twice, late, or out of order."""

import asyncio
import logging
import weakref
from collections.abc import Awaitable, Callable

from oslo_messaging import RemoteError, RPCDispatcherError, Target

from ..objects import ObjectTooNew, RequestSpec, load, versions_for
from ..objects.errors import Conflict, KilonovaError
from ..objects.messages.servers import Attempt, Route, Stage, Task
from ..providers.provider import Allocations
from ..rpc import RPC_FAILURES, Context, Json, rpc_method
from ..rpc.compute import ComputeAPI
from ..rpc.conductor import ConductorAPI
from .driver import ComputeDriver, Guest
from .driver_calls import ask
from .tracker.numa import NumaTracker

LOG = logging.getLogger(__name__)


class ComputeManager:
    """Builds, changes and destroys a host's guests, with one step at a time for each server."""

    target = Target(version=max(ComputeAPI.VERSIONS))

    def __init__(
        self,
        driver: ComputeDriver,
        conductor: ConductorAPI,
        host_uuid: str,
        numa: NumaTracker,
        *,
        after_change: Callable[[Context, set[str]], Awaitable[None]] | None = None,
    ) -> None:
        """``after_change`` is awaited after each driver step, before the result is reported.

        It is given the consumers whose claims that result may free, and raises to prevent that.
        """
        self._after_change = after_change
        self._driver = driver
        self._conductor = conductor
        self._host_uuid = host_uuid
        self._numa = numa
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()

    @rpc_method
    async def build_server(
        self,
        context: Context,
        attempt: Attempt,
        name: str,
        node: str,
        request_spec: Json,
        allocations: Allocations,
    ) -> None:
        """Spawn a guest unless it is already here, and report the result."""
        uuid = attempt.server_uuid
        guest = Guest(uuid, name, node, await self._load_spec(context, request_spec), allocations)
        async with self._lock_for(uuid):
            was_here = uuid in await ask(self._driver.list_guests)
            # A build that came late would start a second copy of a server that is elsewhere now.
            if not was_here and not await _ask_conductor(uuid, self._may_build(context, attempt)):
                return
            failure = None if was_here else await _failure_of(self._spawn(context, guest))
            await self._report_change(context)
            if await self._report_result(context, attempt, failure):
                return
            if was_here:  # it may be the stopped copy of a move that came after this build
                await _ask_conductor(uuid, self._remove_if_disowned(context, uuid))
            else:
                await self._destroy(context, uuid)
                await self._report_change(context)

    @rpc_method
    async def move_server(
        self,
        context: Context,
        attempt: Attempt,
        stage: Stage,
        route: Route,
        name: str,
        node: str,
        request_spec: Json,
        allocations: Allocations,
        then: Task | None = None,
    ) -> None:
        """Run one stage of a move if it is still due, and report the result."""
        uuid = attempt.server_uuid
        guest = Guest(uuid, name, node, await self._load_spec(context, request_spec), allocations)
        async with self._lock_for(uuid):
            # A stage that came late could stop or remove a guest that has since been placed here.
            is_due = self._conductor.is_step_due(context, self._host_uuid, attempt)
            if not await _ask_conductor(uuid, is_due):
                return
            failure = await _failure_of(self._run_stage(context, stage, guest, route))
            failure = failure or await _failure_of(self._run_tasks(context, guest, then))
            freed = {Stage.RELEASE: [route.uuid], Stage.CLEAR: [uuid]}.get(stage, [])
            if not await self._report_change(context, *freed) and freed:
                return
            if not await self._report_result(context, attempt, failure):
                await _ask_conductor(uuid, self._remove_if_disowned(context, uuid))

    @rpc_method
    async def run_task(
        self,
        context: Context,
        attempt: Attempt,
        task: Task,
        name: str,
        node: str,
        request_spec: Json,
        allocations: Allocations,
        then: Task | None = None,
    ) -> None:
        """Do a task if it is still due, and report the result."""
        uuid = attempt.server_uuid
        guest = Guest(uuid, name, node, await self._load_spec(context, request_spec), allocations)
        async with self._lock_for(uuid):
            # A task that came late could undo a later one, or wipe the disk a second time.
            is_due = self._conductor.is_step_due(context, self._host_uuid, attempt)
            if not await _ask_conductor(uuid, is_due):
                return
            failure = await _failure_of(self._run_tasks(context, guest, task, then))
            freed = [uuid] if task is Task.SHELVE and failure is None else []
            if not await self._report_change(context, *freed) and freed:
                return
            if not await self._report_result(context, attempt, failure):
                await _ask_conductor(uuid, self._remove_if_disowned(context, uuid))

    @rpc_method
    async def destroy_server(self, context: Context, attempt: Attempt) -> None:
        """Destroy a guest if there is one, and report the result."""
        async with self._lock_for(attempt.server_uuid):
            failure = await _failure_of(self._destroy(context, attempt.server_uuid))
            # The claim is freed by the report, so the machine's new state must be known first.
            # The claim of an interrupted move is held under the operation's UUID.
            if await self._report_change(context, attempt.server_uuid, attempt.operation):
                await self._report_result(context, attempt, failure)

    async def remove_disowned(self, context: Context) -> None:
        """Destroy the guests that were deleted, or put elsewhere, while this host was away."""
        guests = list(await ask(self._driver.list_guests))
        for uuid in await self._disowned(context, guests):
            async with self._lock_for(uuid):
                await self._remove_if_disowned(context, uuid)  # it may have come back meanwhile
        for uuid in await self._numa.in_doubt(context, guests):
            async with self._lock_for(uuid):
                await self._numa.settle(context, uuid, uuid in await ask(self._driver.list_guests))

    async def _remove_if_disowned(self, context: Context, uuid: str) -> None:
        if uuid in await ask(self._driver.list_guests) and await self._disowned(context, [uuid]):
            LOG.info("Destroying the guest %s, which no longer belongs here.", uuid)
            await self._destroy(context, uuid)
            await self._report_change(context)

    async def _run_stage(self, context: Context, stage: Stage, guest: Guest, route: Route) -> None:
        driver = self._driver
        arriving = stage is Stage.PREPARE and not route.in_place
        if arriving and guest.uuid in await ask(driver.list_guests):
            await ask(driver.destroy, guest.uuid)  # left from an earlier time on this host
        methods = {
            Stage.PREPARE: driver.prepare_move,
            Stage.SEND: driver.send_guest,
            Stage.RECEIVE: driver.receive_guest,
            Stage.RELEASE: driver.release_source,
            Stage.CLEAR: driver.clear_destination,
            Stage.RESTORE: driver.restore_guest,
        }
        guest = await self._numa.before_stage(context, stage, guest, route)
        await ask(methods[stage], guest, route)
        await self._numa.after_stage(context, stage, guest.uuid, route)

    async def _run_tasks(self, context: Context, guest: Guest, *tasks: Task | None) -> None:
        for task in filter(None, tasks):
            await ask(self._driver.run_task, await self._numa.as_pinned(context, guest), task)
            if task is Task.SHELVE:
                await self._numa.release(context, guest.uuid)

    async def _may_build(self, context: Context, attempt: Attempt) -> bool:
        try:
            return await self._conductor.is_step_due(context, self._host_uuid, attempt)
        except (Conflict, RPCDispatcherError, RemoteError):
            # Conductor RPC 1.0 cannot be asked that. It has no moves, so ownership is enough.
            return not await self._disowned(context, [attempt.server_uuid])

    async def _report_change(self, context: Context, *freed: str) -> bool:
        """Await ``after_change``, and return whether it succeeded."""
        if self._after_change is None:
            return True
        failure = await _failure_of(self._after_change(context, set(freed)))
        if failure is not None:
            LOG.warning("Could not report the host's state after a change: %s", failure)
        return failure is None

    async def _spawn(self, context: Context, guest: Guest) -> None:
        guest = await self._numa.pin(context, guest)
        try:
            await ask(self._driver.spawn, guest)
        except Exception:
            await self._destroy(context, guest.uuid)
            raise

    async def _destroy(self, context: Context, uuid: str) -> None:
        await ask(self._driver.destroy, uuid)
        await self._numa.release(context, uuid)

    async def _load_spec(self, context: Context, primitive: Json) -> RequestSpec:
        """Load a RequestSpec, and have the conductor backport it if it is too new."""
        try:
            return load(primitive, expected=RequestSpec)
        except ObjectTooNew:
            ours = versions_for("RequestSpec")
            older = await self._conductor.object_backport_versions(context, primitive, ours)
            return load(older, expected=RequestSpec)

    async def _report_result(self, context: Context, attempt: Attempt, failure: str | None) -> bool:
        """Send a step's result to the conductor, and return whether the server belongs here.

        If the result is lost, the conductor sends the step again.
        """
        if failure is not None:
            LOG.warning("The driver failed on the server %s: %s", attempt.server_uuid, failure)
        try:
            return await self._conductor.report_result(context, self._host_uuid, attempt, failure)
        except RPC_FAILURES as error:
            LOG.warning("Could not report on the server %s: %s", attempt.server_uuid, error)
            return True

    async def _disowned(self, context: Context, guests: list[str]) -> list[str]:
        """Return those of the guests that the conductor says do not belong on this host."""
        return (
            await self._conductor.find_disowned(context, self._host_uuid, guests) if guests else []
        )

    def _lock_for(self, uuid: str) -> asyncio.Lock:
        return self._locks.setdefault(uuid, asyncio.Lock())


async def _ask_conductor(uuid: str, call: Awaitable[bool | None]) -> bool:
    """Return the conductor's answer about a server, or False if the call fails.

    False is safe: a step that is due is sent again, and the guests are checked periodically.
    """
    try:
        return bool(await call)
    except (KilonovaError, *RPC_FAILURES) as error:
        LOG.warning("Could not ask about the server %s: %s", uuid, error)
        return False


async def _failure_of(work: Awaitable[object]) -> str | None:
    """Await the work, and return its error's message, or None if it succeeded."""
    try:
        await work
    except Exception as error:
        return str(error) or type(error).__name__
    return None
