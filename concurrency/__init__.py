"""Coordinating asyncio tasks, for packages that may not import each other."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable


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
