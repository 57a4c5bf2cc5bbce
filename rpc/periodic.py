"""Work that a service repeats, or retries, while the others come and go."""

import asyncio
import contextlib
import logging
import random
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

from ..objects.errors import KilonovaError, Unavailable
from .wire.failures import RPC_FAILURES

T = TypeVar("T")

LOG = logging.getLogger(__name__)
_SLOW_START_SECONDS = 10


async def until_answered(request: Callable[[], Awaitable[T]]) -> T:
    """Ask a conductor, however long it takes for one to be there."""
    waiting = "Waiting for a conductor to answer."
    slow = asyncio.get_running_loop().call_later(_SLOW_START_SECONDS, LOG.warning, waiting)
    try:
        while True:
            with contextlib.suppress(Unavailable, *RPC_FAILURES):
                return await request()
            await asyncio.sleep(1)
    finally:
        slow.cancel()


@contextlib.asynccontextmanager
async def every(
    seconds: float, what: str, work: Callable[[], Awaitable[None]]
) -> AsyncIterator[None]:
    """Repeat work while entered. A negative interval means never."""

    async def repeat() -> None:
        pause, failing = seconds * random.random(), False  # so that processes do not beat as one
        while seconds > 0:
            await asyncio.sleep(pause)
            pause = seconds * random.uniform(0.9, 1.0)
            try:
                await work()
                failing = False
            except Exception as error:
                expected = isinstance(error, (KilonovaError, *RPC_FAILURES))
                if not failing:
                    LOG.warning("%s failed: %s", what, error, exc_info=not expected)
                failing = True

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])
