"""Coordinating asyncio tasks, for packages that may not import each other."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable

_WORK_SECONDS, _REST_SECONDS = 0.002, 0.001


@contextlib.asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """Open a task group that raises its first failure as it is, not in an ``ExceptionGroup``."""
    try:
        async with asyncio.TaskGroup() as tasks:
            yield tasks
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


class SharedRun:
    """Runs one piece of work at a time. Callers that arrive during a run share the next one."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._begun = self._finished = 0  # runs, by number

    async def run(self, work: Callable[[], Awaitable[None]]) -> None:
        """Return once a run that began after this call has succeeded.

        A run that fails, or is cancelled, raises only in its own caller. The next one runs again.
        """
        needed = self._begun + 1
        async with self._lock:
            if self._finished < needed:
                self._begun += 1
                await work()
                self._finished = self._begun


class Throttle:
    """Makes long work sleep briefly every few milliseconds, so that short work goes on.

    It really sleeps, because a request needs dozens of turns of the event loop, not one. Tasks
    that share a throttle take turns, so many of them delay other work no more than one does.
    """

    def __init__(self, rest: float = _REST_SECONDS) -> None:
        self._rest = rest
        self._turn = asyncio.Lock()
        self._until = time.perf_counter() + _WORK_SECONDS

    async def __call__(self) -> None:
        if time.perf_counter() > self._until:
            async with self._turn:
                await asyncio.sleep(self._rest)
            self._until = time.perf_counter() + _WORK_SECONDS


class ProjectSlots:
    """Lets each project do a limited number of things at once. The rest wait, in order."""

    def __init__(self, each: int) -> None:
        self._each = each
        self._slots: dict[str, asyncio.Semaphore] = {}
        self.users: Counter[str] = Counter()  # those that hold a slot or wait for one, by project

    @contextlib.asynccontextmanager
    async def slot(self, project: str) -> AsyncIterator[None]:
        if project not in self._slots:
            self._slots[project] = asyncio.Semaphore(self._each)
        self.users[project] += 1
        try:
            async with self._slots[project]:
                yield
        finally:
            self.users[project] -= 1
            if not self.users[project]:
                del self.users[project], self._slots[project]
