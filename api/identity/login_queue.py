"""Taking turns at checking passwords, which is slow on purpose, and which anyone may ask for."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from weakref import WeakValueDictionary

from fastapi import Request
from starlette.requests import ClientDisconnect

from ..common.errors import ApiError

LOGINS_AT_ONCE = 2
WAIT_SECONDS = 10


class LoginQueue:
    """Lets a few logins run at once. Users take turns, so one's backlog delays no other."""

    def __init__(self) -> None:
        self._running = asyncio.Semaphore(LOGINS_AT_ONCE)
        self._by_user: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    @contextlib.asynccontextmanager
    async def turn(self, request: Request, user: str) -> AsyncIterator[None]:
        """Wait for a turn, and give it up at once if the client has left meanwhile."""
        own = self._by_user.setdefault(user, asyncio.Semaphore(LOGINS_AT_ONCE))
        async with contextlib.AsyncExitStack() as held:
            try:
                async with asyncio.timeout(WAIT_SECONDS):
                    await held.enter_async_context(own)
                    await held.enter_async_context(self._running)
            except TimeoutError:
                message = f"Other logins have kept this one waiting for {WAIT_SECONDS} s."
                raise ApiError(503, message, headers={"Retry-After": str(WAIT_SECONDS)}) from None
            if await request.is_disconnected():
                raise ClientDisconnect
            yield
