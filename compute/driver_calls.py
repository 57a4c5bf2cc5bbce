"""Calls a driver's methods, which may be coroutines, may block, or may never return."""

import asyncio
import concurrent.futures
import inspect
import threading
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, cast

from ..objects.errors import KilonovaError

T = TypeVar("T")

REPORT_TIMEOUT = 120.0
MAX_STUCK_THREADS = 8


async def ask(method: Callable[..., T | Awaitable[T]], *args: object) -> T:
    """Call a driver's method without holding up the event loop, and with no time limit."""
    if inspect.iscoroutinefunction(method):
        return cast(T, await method(*args))
    return await _awaited(await asyncio.to_thread(method, *args))


async def _awaited(result: T | Awaitable[T]) -> T:
    # Behind a plain decorator, a coroutine looks like any method until it is called.
    return cast(T, await result if inspect.isawaitable(result) else result)


class DriverStuck(KilonovaError):
    """A driver did not answer in time."""


class DriverCalls:
    """Calls a driver with a time limit, for the resource tracker.

    A thread cannot be stopped, so a call that is stuck in one is not repeated until it returns.
    """

    def __init__(self, driver: object) -> None:
        self._driver = driver
        self._running: dict[str, concurrent.futures.Future[Any]] = {}

    async def ask(self, subject: str, method: Callable[..., T | Awaitable[T]], *args: object) -> T:
        """Return the method's result, or raise ``DriverStuck``.

        ``subject`` identifies the call, and completes the message "The driver did not ...".
        """
        seconds = getattr(self._driver, "report_timeout", REPORT_TIMEOUT)
        try:
            async with asyncio.timeout(seconds) as clock:
                if inspect.iscoroutinefunction(method):
                    await asyncio.sleep(0)  # thousands of nodes must not hold up a heartbeat
                    return cast(T, await method(*args))
                result: T = await asyncio.wrap_future(self._start(subject, method, args))
                return await _awaited(result)
        except TimeoutError:
            if not clock.expired():
                raise
            raise DriverStuck(f"The driver did not {subject} within {seconds:g} s.") from None

    def _start(
        self, subject: str, method: Callable[..., object], args: tuple[object, ...]
    ) -> concurrent.futures.Future[Any]:
        self._running = {key: call for key, call in self._running.items() if not call.done()}
        if subject in self._running:
            raise DriverStuck(f"The driver is still stuck in the last call to {subject}.")
        if len(self._running) >= MAX_STUCK_THREADS:
            raise DriverStuck(
                f"The driver is stuck in {MAX_STUCK_THREADS} calls, so was not asked to {subject}."
            )
        future = self._running[subject] = concurrent.futures.Future()
        future.set_running_or_notify_cancel()

        def run() -> None:
            try:
                future.set_result(method(*args))
            except Exception as error:
                future.set_exception(error)

        # Not an executor's thread: a stuck one would starve the builds, and keep us from exiting.
        threading.Thread(target=run, name="driver-report", daemon=True).start()
        return future
