"""A cache of the tokens that Keystone has accepted."""

import asyncio
import hashlib
from collections import OrderedDict
from collections.abc import Awaitable, Callable

from ..common.auth import Caller

MAX_TOKENS = 10_000
Check = Callable[[str], Awaitable[tuple[Caller, float] | None]]


class TokenCache:
    """Remembers valid tokens for a while, and drops the least recently used when it is full.

    Invalid tokens are not kept, so they cannot push valid ones out.
    """

    def __init__(self, check: Check, seconds: float, clock: Callable[[], float]) -> None:
        self._check, self._seconds, self._clock = check, seconds, clock
        self._cached: OrderedDict[bytes, tuple[Caller, float]] = OrderedDict()
        self._pending: dict[bytes, asyncio.Task[Caller | None]] = {}

    async def validate(self, token: str) -> Caller | None:
        """Return a token's caller, or None. Requests with the same new token share one check."""
        key = hashlib.sha256(token.encode()).digest()
        if cached := self._cached.pop(key, None):
            caller, until = cached
            if self._clock() < until:
                self._cached[key] = cached
                return caller
        if key not in self._pending:
            task = self._pending[key] = asyncio.create_task(self._check_and_cache(key, token))
            # Retrieve any error, as every request that waited for it may have been cancelled.
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(self._pending[key])

    async def _check_and_cache(self, key: bytes, token: str) -> Caller | None:
        asked_at = self._clock()
        try:
            result = await self._check(token)
        finally:
            del self._pending[key]
        if result is None or result[1] <= self._clock():
            return None
        caller, expires_at = result
        if self._seconds > 0:
            self._cached[key] = caller, min(expires_at, asked_at + self._seconds)
            if len(self._cached) > MAX_TOKENS:
                self._cached.popitem(last=False)
        return caller
