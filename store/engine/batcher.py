"""Running whatever changes are waiting as one batch. No timer holds a change back."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, TypeVar

from ...objects.errors import Unavailable

T = TypeVar("T")

MAX_IN_A_BATCH = 512


class Batcher(Generic[T]):
    """Queues changes, and passes them to ``run`` one batch at a time.

    ``run`` returns, for each change, its result or the exception that refused it.
    """

    def __init__(self, run: Callable[[Sequence[T]], Awaitable[list[Any]]]) -> None:
        self._run = run
        self._waiting: deque[tuple[T, asyncio.Future[Any]]] = deque()
        self._task: asyncio.Task[None] | None = None

    def submit(self, change: T) -> asyncio.Future[Any]:
        """Queue a change, and return the future of its result."""
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((change, future))
        if self._task is None:
            self._task = asyncio.create_task(self._drain())
        return future

    async def finish(self) -> None:
        """Wait until every queued change has been run."""
        if self._task:
            await self._task

    async def _drain(self) -> None:
        try:
            while self._waiting:
                count = min(len(self._waiting), MAX_IN_A_BATCH)
                batch = [self._waiting.popleft() for _ in range(count)]
                outcomes = await self._outcomes([change for change, _ in batch])
                for (_, future), outcome in zip(batch, outcomes, strict=True):
                    if future.cancelled():
                        continue
                    if isinstance(outcome, Exception):
                        future.set_exception(outcome)
                    else:
                        future.set_result(outcome)
        finally:
            self._task = None

    async def _outcomes(self, changes: Sequence[T]) -> list[Any]:
        try:
            return await self._run(changes)
        except Exception as error:
            if isinstance(error, Unavailable) or len(changes) == 1:
                return [error] * len(changes)
        # The database refused one member's rows. Halve the batch until that one stands alone.
        half = len(changes) // 2
        return await self._outcomes(changes[:half]) + await self._outcomes(changes[half:])
