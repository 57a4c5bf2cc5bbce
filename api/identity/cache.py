"""Keystone's verdicts on good tokens, remembered for a while. Bad ones cannot crowd them out."""

import asyncio
import hashlib
from collections import OrderedDict
from collections.abc import Awaitable, Callable

from ..common.auth import Caller

MAX_TOKENS = 10_000
Check = Callable[[str], Awaitable[tuple[Caller, float] | None]]


class TokenCache:
    def __init__(self, check: Check, seconds: float, clock: Callable[[], float]) -> None:
        self._check, self._seconds, self._clock = check, seconds, clock
        self._known: OrderedDict[bytes, tuple[Caller, float]] = OrderedDict()
        self._asking: dict[bytes, asyncio.Task[Caller | None]] = {}

    async def validate(self, token: str) -> Caller | None:
        """Requests that bring the same new token share one question."""
        key = hashlib.sha256(token.encode()).digest()
        if known := self._known.pop(key, None):
            caller, until = known
            if self._clock() < until:
                self._known[key] = known
                return caller
        if key not in self._asking:
            task = self._asking[key] = asyncio.create_task(self._ask(key, token))
            # Everyone who waited for it may have left.
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(self._asking[key])

    async def _ask(self, key: bytes, token: str) -> Caller | None:
        asked_at = self._clock()
        try:
            verdict = await self._check(token)
        finally:
            del self._asking[key]
        if verdict is None or verdict[1] <= self._clock():
            return None
        caller, expires_at = verdict
        if self._seconds > 0:
            self._known[key] = caller, min(expires_at, asked_at + self._seconds)
            if len(self._known) > MAX_TOKENS:
                self._known.popitem(last=False)
        return caller
