"""Repeating work at an interval, and retrying a call until a conductor replies."""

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
    """Repeat a call to a conductor until one replies, however long that takes."""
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
    """Repeat work inside the block, or never if the interval is not positive."""

    async def repeat() -> None:
        pause, failing = seconds * random.random(), False  # random, to spread the load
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


@contextlib.asynccontextmanager
async def every_until(
    fatal: type[Exception], seconds: float, what: str, work: Callable[[], Awaitable[None]]
) -> AsyncIterator[None]:
    """Repeat work as ``every`` does, but end the block with one kind of its errors."""
    failure = None

    async def work_or_end() -> None:
        nonlocal failure
        try:
            await work()
        except fatal as error:
            failure = error
            block.reschedule(0)

    try:
        async with asyncio.timeout(None) as block, every(seconds, what, work_or_end):
            yield
    except TimeoutError as error:
        raise failure or error from None
