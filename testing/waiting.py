"""Waiting for a condition instead of for a number of seconds."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar, cast

T = TypeVar("T")

# Generous, because only a failing test ever waits this long.
TIMEOUT = 60.0
POLL_INTERVAL = 0.02


async def eventually(
    predicate: Callable[[], Awaitable[T | None] | T | None], timeout: float = TIMEOUT
) -> T:
    """Return the first truthy value of a plain or async predicate."""
    deadline = time.monotonic() + timeout
    while True:
        value = predicate()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return cast(T, value)
        if time.monotonic() > deadline:
            raise AssertionError(f"after {timeout:g} s the condition still gives {value!r}")
        await asyncio.sleep(POLL_INTERVAL)


def wait_until(predicate: Callable[[], T | None], timeout: float = TIMEOUT) -> T:
    """Like `eventually`, for code that has no event loop."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        if time.monotonic() > deadline:
            raise AssertionError(f"after {timeout:g} s the condition still gives {value!r}")
        time.sleep(POLL_INTERVAL)
    return value
