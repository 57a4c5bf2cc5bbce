"""One process's door to the database."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, TypeVar

from sqlalchemy.ext.asyncio import AsyncConnection

from ..settings import Settings
from . import migrations
from .engine.batcher import Batcher
from .engine.database import Database
from .engine.sql import together
from .engine.unit_of_work import Change, Prefetch, UnitOfWork
from .feed import Feed
from .liveness import Liveness

T = TypeVar("T")


class Store:
    def __init__(self, settings: Settings, clock: Callable[[], float] = time.time) -> None:
        self.clock = clock
        self.database = Database(settings)
        self.feed = Feed(self.database)
        self.liveness = Liveness(self.database, settings, clock)
        self._writer = Batcher(self._commit)
        self._reader = Batcher(self._look_up)

    def write(self, change: Change[T]) -> asyncio.Future[T]:
        """Commit a change with whatever else is waiting. Its result comes once it is durable."""
        return self._writer.submit(change)

    def read(self, lookup: Change[T]) -> asyncio.Future[T]:
        """Answer a lookup from one snapshot, taken after this call. Nothing is locked."""
        return self._reader.submit(lookup)

    async def close(self) -> None:
        await self._writer.finish()
        await self._reader.finish()
        await self.database.close()

    async def write_books(self, connection: AsyncConnection, unit: UnitOfWork, latest: int) -> None:
        """Write edited books, and tell the feed. ``latest`` is what ``feed.lock`` returned."""
        async with together(connection) as writes:
            if entry := await unit.write(writes):
                await self.feed.append(writes, latest + 1, entry)

    async def _commit(self, changes: Sequence[Change[Any]]) -> list[Any]:
        async def transaction(connection: AsyncConnection) -> list[Any]:
            revision = await self.feed.lock(connection)
            unit, outcomes = await self._apply(connection, changes)
            await self.write_books(connection, unit, revision)
            return outcomes

        return await self.database.write(transaction)

    async def _look_up(self, lookups: Sequence[Change[Any]]) -> list[Any]:
        _, outcomes = await self.database.snapshot(lambda c: self._apply(c, lookups))
        return outcomes

    async def _apply(
        self, connection: AsyncConnection, changes: Sequence[Change[Any]]
    ) -> tuple[UnitOfWork, list[Any]]:
        prefetch = Prefetch()
        for change in changes:
            change.declare(prefetch)
        unit = UnitOfWork(self.clock())
        await unit.fetch(connection, prefetch)
        outcomes: list[Any] = []
        for change in changes:
            try:
                with unit.all_or_nothing():
                    outcomes.append(change.apply(unit))
            except Exception as error:
                outcomes.append(error)
        return unit, outcomes


@contextlib.asynccontextmanager
async def open_store(
    settings: Settings,
    *,
    migrate: bool = False,
    keep_trying: bool = True,
    clock: Callable[[], float] = time.time,
) -> AsyncIterator[Store]:
    """Reach the database, then migrate its schema or check that it is recent enough."""
    store = Store(settings, clock)
    try:
        if store.database.address.file is None:
            await store.database.reach(keep_trying)
        is_a_nova_conf = settings.api_database.connection and settings.database.connection
        if is_a_nova_conf and not settings.kilonova_database.connection:
            await migrations.check_is_ours(store.database)
        await (migrations.upgrade if migrate else migrations.check)(store.database)
        yield store
    finally:
        await store.close()
