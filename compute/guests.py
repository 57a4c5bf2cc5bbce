"""A host's guests: what its driver does to each, together with the record of their pinnings."""

import asyncio
import contextlib
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

from ..objects.messages.servers import Route, Stage, Task
from ..rpc import Context
from .driver import ComputeDriver, Guest
from .driver_calls import DriverCalls, DriverStuck
from .tracker.numa import NumaTracker

T = TypeVar("T")

MAX_STUCK_SERVERS = 64
_BOOTING = (Task.START, Task.HARD_REBOOT, Task.REBUILD)


class Guests:
    """Has the driver act on guests. Whatever is done to one must be done inside its ``turn``.

    A call that outlasts ``[conductor] build_timeout`` raises ``DriverStuck``.
    """

    def __init__(self, driver: ComputeDriver, numa: NumaTracker) -> None:
        self._driver, self._numa = driver, numa
        seconds = driver.settings.conductor.build_timeout
        self._calls = DriverCalls(driver, seconds, MAX_STUCK_SERVERS)
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()

    @contextlib.asynccontextmanager
    async def turn(self, uuid: str) -> AsyncIterator[None]:
        """Wait until nothing else is being done to a server, or raise if a call for it is stuck."""
        async with self._locks.setdefault(uuid, asyncio.Lock()):
            self._calls.check(_subject(uuid))
            yield

    def is_busy(self, uuid: str) -> bool:
        return (lock := self._locks.get(uuid)) is not None and lock.locked()

    async def wait_until_unstuck(self, uuid: str) -> None:
        await self._calls.wait_for_return(_subject(uuid))

    async def uuids(self) -> list[str]:
        return list(await self._calls.ask("list its guests", self._driver.list_guests))

    async def has(self, uuid: str) -> bool:
        return uuid in await self._ask(uuid, self._driver.list_guests)

    async def spawn(self, context: Context, guest: Guest) -> None:
        """Pin and start a guest. If that fails, remove what there is of it."""
        guest = await self._numa.pin(context, guest)
        try:
            await self._ask(guest.uuid, self._driver.spawn, guest)
        except DriverStuck:
            raise  # as after a crash, the driver may yet finish
        except Exception:
            await self.destroy(context, guest.uuid)
            raise

    async def destroy(self, context: Context, uuid: str) -> None:
        await self._ask(uuid, self._driver.destroy, uuid)
        await self._numa.release(context, uuid)

    async def run_stage(self, context: Context, stage: Stage, guest: Guest, route: Route) -> None:
        driver, uuid = self._driver, guest.uuid
        if stage is Stage.PREPARE and not route.in_place and await self.has(uuid):
            await self._ask(uuid, driver.destroy, uuid)  # left from an earlier time on this host
        methods = {
            Stage.PREPARE: driver.prepare_move,
            Stage.SEND: driver.send_guest,
            Stage.RECEIVE: driver.receive_guest,
            Stage.RELEASE: driver.release_source,
            Stage.CLEAR: driver.clear_destination,
            Stage.RESTORE: driver.restore_guest,
        }
        guest = await self._numa.before_stage(context, stage, guest, route)
        await self._ask(uuid, methods[stage], guest, route)
        await self._numa.after_stage(context, stage, uuid, route)

    async def run_task(self, context: Context, guest: Guest, task: Task | None) -> None:
        """Do a task, if there is one."""
        if task:
            pin = self._numa.to_start_again if task in _BOOTING else self._numa.as_pinned
            pinned = await pin(context, guest)
            await self._ask(guest.uuid, self._driver.run_task, pinned, task)
        if task is Task.SHELVE:
            await self._numa.release(context, guest.uuid)

    async def halt(self, context: Context, guest: Guest) -> None:
        """Stop a guest or, if the driver cannot do that, destroy it."""
        if Task.STOP in self._driver.hypervisor.tasks:
            await self.run_task(context, guest, Task.STOP)
        else:
            await self.destroy(context, guest.uuid)

    async def settle_pinnings(self, context: Context, listed: list[str]) -> None:
        """Free the pinnings that builds and moves left behind while this host was away."""
        for uuid in sorted(await self._numa.in_doubt(context, listed)):
            if not self.is_busy(uuid):
                with contextlib.suppress(DriverStuck):  # its guest may yet use them
                    async with self.turn(uuid):
                        await self._numa.settle(context, uuid, await self.has(uuid))

    async def _ask(self, uuid: str, method: Callable[..., T | Awaitable[T]], *args: object) -> T:
        return await self._calls.ask(_subject(uuid), method, *args)


def _subject(uuid: str) -> str:
    return f"handle the server {uuid}"
