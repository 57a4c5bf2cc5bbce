"""Calls a driver's methods, which may be coroutines, may block, or may never return."""

import asyncio
import concurrent.futures
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, cast

from ..objects.errors import KilonovaError

T = TypeVar("T")

REPORT_TIMEOUT = 120.0
MAX_STUCK_THREADS = 8


class DriverStuck(KilonovaError):
    """A driver did not answer in time."""


class DriverCalls:
    """Calls a driver with a time limit, which is its ``report_timeout`` unless one is given.

    A call that blocks has a thread of its own. A thread cannot be stopped, so while it is stuck,
    other calls on the same subject are refused.
    """

    def __init__(
        self, driver: object, seconds: float | None = None, max_stuck: int = MAX_STUCK_THREADS
    ) -> None:
        self._driver, self._seconds, self._max_stuck = driver, seconds, max_stuck
        self._stuck: dict[str, concurrent.futures.Future[Any]] = {}

    async def ask(self, subject: str, method: Callable[..., T | Awaitable[T]], *args: object) -> T:
        """Return the method's result, or raise ``DriverStuck``.

        ``subject`` identifies the call, and completes the message "The driver did not ...".
        """
        self.check(subject)
        seconds = self._seconds or getattr(self._driver, "report_timeout", REPORT_TIMEOUT)
        try:
            async with asyncio.timeout(seconds) as clock:
                if inspect.iscoroutinefunction(method):
                    await asyncio.sleep(0)  # thousands of nodes must not hold up a heartbeat
                    return cast(T, await method(*args))
                result = await self._in_thread(subject, method, args)
                # Behind a plain decorator, a coroutine looks like any method until it is called.
                return cast(T, await result if inspect.isawaitable(result) else result)
        except TimeoutError:
            if not clock.expired():
                raise
            raise DriverStuck(f"The driver did not {subject} within {seconds:g} s.") from None

    def check(self, subject: str) -> None:
        """Raise ``DriverStuck`` if an earlier call on this subject has still not returned."""
        if (call := self._stuck.get(subject)) and not call.done():
            raise DriverStuck(f"The driver is still stuck in the last call to {subject}.")

    async def wait_for_return(self, subject: str) -> None:
        """Wait until no call on this subject is stuck."""
        if call := self._stuck.get(subject):
            await asyncio.gather(asyncio.wrap_future(call), return_exceptions=True)

    async def _in_thread(
        self, subject: str, method: Callable[..., object], args: tuple[object, ...]
    ) -> object:
        self._stuck = {key: call for key, call in self._stuck.items() if not call.done()}
        if len(self._stuck) >= self._max_stuck:
            raise DriverStuck(
                f"The driver is stuck in {self._max_stuck} calls, so was not asked to {subject}."
            )
        call: concurrent.futures.Future[object] = concurrent.futures.Future()
        call.set_running_or_notify_cancel()

        def run() -> None:
            try:
                call.set_result(method(*args))
            except Exception as error:
                call.set_exception(error)

        # Not an executor's thread: a few stuck ones would starve the rest, and the lookup of the
        # broker's name too, and keep us from exiting.
        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=[run], name="driver", daemon=True).start()
        try:
            return await asyncio.wrap_future(call)
        finally:
            if not call.done():
                self._stuck[subject] = call
