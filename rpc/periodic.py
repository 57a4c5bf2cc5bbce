"""Repeating work at an interval, and retrying a call until a conductor replies."""

import asyncio
import contextlib
import logging
import random
from collections.abc import AsyncIterator, Awaitable, Callable
from time import time as wall_clock
from typing import TypeVar

from ..objects.errors import KilonovaError, Unavailable
from .wire.failures import RPC_FAILURES

T = TypeVar("T")

LOG = logging.getLogger(__name__)
_SLOW_START_SECONDS = 10
_TICKS_IN_AN_INTERVAL, _LONGEST_TICK = 20, 1.0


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
        earliest, failing = 0.0, False
        while seconds > 0:
            await asyncio.sleep(_until_a_tick(seconds, earliest))
            earliest = 0.9 * seconds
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


def _until_a_tick(interval: float, earliest: float) -> float:
    """Return a random pause, from about ``earliest`` to ``interval``, that ends on a clock tick.

    Chance spreads the agents of a cloud over the ticks. Those of one tick reach a conductor
    together, which then wakes once for all of them, and answers them from one read of the database.
    """
    tick = min(interval / _TICKS_IN_AN_INTERVAL, _LONGEST_TICK)
    last = interval - (wall_clock() + interval) % tick
    earlier_ticks = min(round((last - earliest) / tick), int(last / tick))
    return last - tick * random.randint(0, earlier_ticks)
