"""A scheduler client for a test whose event loop is not its cloud's."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from ..rpc import RpcClient, SchedulerAPI, Transport
from ..settings import Settings

T = TypeVar("T")


class SchedulerClient(SchedulerAPI):
    """May be awaited on any event loop. It sends on the one that the transport belongs to."""

    def __init__(
        self, transport: Transport, settings: Settings, loop: asyncio.AbstractEventLoop
    ) -> None:
        super().__init__(transport, settings)
        self._client = _ClientOnLoop(
            loop, transport, topic=self.TOPIC, timeout=self._client.timeout
        )


class _ClientOnLoop(RpcClient):
    def __init__(self, loop: asyncio.AbstractEventLoop, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._loop = loop

    async def call(self, *args: Any, **options: Any) -> Any:
        return await self._run(super().call(*args, **options))

    async def cast(self, *args: Any, **options: Any) -> None:
        await self._run(super().cast(*args, **options))

    async def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))
