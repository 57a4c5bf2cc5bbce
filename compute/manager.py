"""The agent's RPC methods. A call to any of them may arrive twice, late, or out of order."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from oslo_messaging import RemoteError, RPCDispatcherError, Target

from ..objects import ObjectTooNew, RequestSpec, load, versions_for
from ..objects.errors import Conflict, KilonovaError
from ..objects.messages.servers import Attempt, Route, Stage, Task
from ..providers.provider import Allocations
from ..rpc import RPC_FAILURES, Context, Json, rpc_method
from ..rpc.compute import ComputeAPI
from ..rpc.conductor import ConductorAPI
from .driver import Guest
from .driver_calls import DriverStuck
from .guests import Guests

LOG = logging.getLogger(__name__)


class ComputeManager:
    """Builds, changes and destroys a host's guests, with one step at a time for each server."""

    target = Target(version=max(ComputeAPI.VERSIONS))

    def __init__(
        self,
        guests: Guests,
        conductor: ConductorAPI,
        host_uuid: str,
        after_change: Callable[[Context, set[str]], Awaitable[None]],
    ) -> None:
        """``after_change`` is awaited after each driver step, before the result is reported.

        It is given the consumers whose claims that result may free, and raises to prevent that.
        """
        self._after_change = after_change
        self._guests = guests
        self._conductor = conductor
        self._host_uuid = host_uuid
        self._late_checks: dict[str, asyncio.Task[None]] = {}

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
        uuid, guests = attempt.server_uuid, self._guests
        guest = Guest(uuid, name, node, await self._load_spec(context, request_spec), allocations)
        async with self._turn(context, uuid):
            was_here = await guests.has(uuid)
            # A build that came late would start a second copy of a server that is elsewhere now.
            if not was_here and not await _ask_conductor(uuid, self._may_build(context, attempt)):
                return
            failure = None if was_here else await _failure_of(guests.spawn(context, guest))
            await self._report_change(context)
            if await self._report_result(context, attempt, failure):
                return
            if was_here:  # it may be the stopped copy of a move that came after this build
                await _ask_conductor(uuid, self._remove_if_disowned(context, uuid))
            else:
                await guests.destroy(context, uuid)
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
        freed = {Stage.RELEASE: [route.uuid], Stage.CLEAR: [uuid]}.get(stage, [])

        async def work() -> None:
            await self._guests.run_stage(context, stage, guest, route)
            await self._guests.run_task(context, guest, then)

        await self._do_if_due(context, attempt, work, freed, freed)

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

        async def work() -> None:
            await self._guests.run_task(context, guest, task)
            await self._guests.run_task(context, guest, then)

        await self._do_if_due(context, attempt, work, [uuid] if task is Task.SHELVE else [])

    @rpc_method
    async def destroy_server(self, context: Context, attempt: Attempt) -> None:
        """Destroy a guest if there is one, and report the result."""
        async with self._turn(context, attempt.server_uuid):
            failure = await _failure_of(self._guests.destroy(context, attempt.server_uuid))
            # The claim is freed by the report, so the machine's new state must be known first.
            # The claim of an interrupted move is held under the operation's UUID.
            if await self._report_change(context, attempt.server_uuid, attempt.operation):
                await self._report_result(context, attempt, failure)

    @rpc_method
    async def drop_copy(self, context: Context, attempt: Attempt) -> None:
        """Destroy a stale copy of a server that is to be unshelved here, and report the result."""
        async with self._turn(context, attempt.server_uuid):
            failure = await _failure_of(self._remove_if_disowned(context, attempt.server_uuid))
            await self._report_result(context, attempt, failure)

    async def check_guests(self, context: Context) -> None:
        """Destroy the guests that were deleted or put elsewhere, and stop those being evacuated.

        They are done side by side, so one that fails or hangs holds up no other.
        """
        listed = await self._guests.uuids()
        stale = await self._conductor.find_stale(context, self._host_uuid, listed) if listed else []
        checks = [self._check_guest(context, u) for u in stale if not self._guests.is_busy(u)]
        errors = await asyncio.gather(*checks, return_exceptions=True)
        await self._guests.settle_pinnings(context, listed)
        if error := next(filter(None, errors), None):
            raise error

    async def _check_guest(self, context: Context, uuid: str) -> None:
        """Ask again in the server's turn, as it may have come back meanwhile."""
        async with self._guests.turn(uuid):
            # In this order, an evacuation that succeeds between the two is not missed.
            copy = await self._conductor.stop_old_copy(context, self._host_uuid, uuid)
            if copy and await self._guests.has(uuid):
                LOG.info("Stopping the guest %s, which is being evacuated.", uuid)
                spec = await self._load_spec(context, copy.request_spec)
                guest = Guest(uuid, copy.name, copy.node, spec, copy.allocations)
                await self._guests.halt(context, guest)
            await self._remove_if_disowned(context, uuid)

    async def _do_if_due(
        self,
        context: Context,
        attempt: Attempt,
        work: Callable[[], Awaitable[None]],
        freed_by_success: Sequence[str],
        freed_by_failure: Sequence[str] = (),
    ) -> None:
        """Do a step and report its result, which frees the claims of some consumers."""
        uuid = attempt.server_uuid
        async with self._turn(context, uuid):
            # A step that came late could undo a later one, or wipe a disk a second time.
            is_due = self._conductor.is_step_due(context, self._host_uuid, attempt)
            if not await _ask_conductor(uuid, is_due):
                return
            failure = await _failure_of(work())
            freed = freed_by_failure if failure else freed_by_success
            if not await self._report_change(context, *freed) and freed:
                return
            if not await self._report_result(context, attempt, failure):
                await _ask_conductor(uuid, self._remove_if_disowned(context, uuid))

    @contextlib.asynccontextmanager
    async def _turn(self, context: Context, uuid: str) -> AsyncIterator[None]:
        """Take a server's turn for a step. If the driver is stuck, the step gets no answer.

        A failure would send the server to another host, while the call may still start it here.
        """
        try:
            async with self._guests.turn(uuid):
                yield
        except DriverStuck as error:
            if uuid not in self._late_checks:
                LOG.error("%s", error)
                self._late_checks[uuid] = asyncio.create_task(self._check_late(context, uuid))

    async def _check_late(self, context: Context, uuid: str) -> None:
        """Once a stuck call returns, remove what it has made for an operation that gave up."""
        await self._guests.wait_until_unstuck(uuid)
        del self._late_checks[uuid]
        try:
            await self._check_guest(context, uuid)
        except Exception as error:
            LOG.warning("Could not check the guest %s: %s", uuid, error)

    async def _remove_if_disowned(self, context: Context, uuid: str) -> None:
        if await self._guests.has(uuid) and await self._disowned(context, [uuid]):
            LOG.info("Destroying the guest %s, which no longer belongs here.", uuid)
            await self._guests.destroy(context, uuid)
            await self._report_change(context)

    async def _may_build(self, context: Context, attempt: Attempt) -> bool:
        try:
            return await self._conductor.is_step_due(context, self._host_uuid, attempt)
        except (Conflict, RPCDispatcherError, RemoteError):
            # Conductor RPC 1.0 cannot be asked that. It has no moves, so ownership is enough.
            return not await self._disowned(context, [attempt.server_uuid])

    async def _report_change(self, context: Context, *freed: str) -> bool:
        """Await ``after_change``, and return whether it succeeded."""
        try:
            await self._after_change(context, set(freed))
        except Exception as error:
            LOG.warning("Could not report the host's state after a change: %s", _text_of(error))
            return False
        return True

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
    """Await a step's work, and return its error's message, or None if it succeeded."""
    try:
        await work
    except DriverStuck:
        raise
    except Exception as error:
        return _text_of(error)
    return None


def _text_of(error: Exception) -> str:
    return str(error) or type(error).__name__
