"""The ``Store``, through which one process reads and writes the database."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, TypeVar

from ..settings import Settings
from . import migrations
from .allocations.group_cache import GroupCache
from .engine.batcher import Batcher
from .engine.database import Access, Database, Work
from .engine.sql import Statements
from .engine.unit_of_work import Change, Prefetch, UnitOfWork
from .feed import Feed, FeedEntry
from .liveness import Liveness

T = TypeVar("T")


class Store:
    """One process's access to the database. It runs concurrent reads, and writes, in batches."""

    def __init__(self, settings: Settings, clock: Callable[[], float] = time.time) -> None:
        self.clock = clock
        self._configured_quotas = settings.quota.model_dump()
        self.database = Database(settings)
        self.feed = Feed(self.database)
        self.liveness = Liveness(self.database, settings, clock)
        self._writer = Batcher(self._write_batch)
        self._reader = Batcher(self._read_batch)
        # The writer and the reader run at once, at different revisions, so each has its own.
        self._writers_groups = GroupCache(self.feed)
        self._readers_groups = GroupCache(self.feed)

    def write(self, change: Change[T]) -> asyncio.Future[T]:
        """Commit a change with whatever else is waiting. Its result comes once it is durable."""
        return self._writer.submit(change)

    async def write_exclusively(self, prepare: Work[Change[T]]) -> T:
        """Commit the change that ``prepare`` returns, with no other writer between the two.

        This is for a change that rests on a search, such as "no host is in this aggregate", and
        not on rows that it can name. It has a transaction to itself, which suits an operator's
        rare commands and nothing else. If the change raises, what ``prepare`` wrote is undone.
        """

        async def work(statements: Statements) -> tuple[FeedEntry, T]:
            await statements.send()
            change = await prepare(statements.connection)
            unit = await self._fetch(statements, [change], GroupCache(self.feed))
            result = change.apply(unit)
            return await unit.write(statements) or FeedEntry(), result

        return await self.feed.commit(work)

    async def write_sql(self, write: Work[T]) -> T:
        """Commit statements exactly once, with no other writer between them.

        This is for tables that scheduling does not read, as the feed's entry will be empty.
        """

        async def work(statements: Statements) -> tuple[FeedEntry, T]:
            await statements.send()
            return FeedEntry(), await write(statements.connection)

        return await self.feed.commit(work)

    def read(self, lookup: Change[T]) -> asyncio.Future[T]:
        """Answer a lookup from one snapshot, taken after this call. Nothing is locked."""
        return self._reader.submit(lookup)

    async def close(self) -> None:
        """Finish the reads and writes that are waiting, then close the connections."""
        await self._writer.finish()
        await self._reader.finish()
        await self.database.close()

    async def _write_batch(self, changes: Sequence[Change[Any]]) -> list[Any]:
        async def work(statements: Statements) -> tuple[FeedEntry | None, list[Any]]:
            unit, outcomes = await self._apply(statements, changes, self._writers_groups)
            return await unit.write(statements), outcomes

        return await self.feed.commit(work)

    async def _read_batch(self, lookups: Sequence[Change[Any]]) -> list[Any]:
        _, outcomes = await self.database.run(
            Access.SNAPSHOT, lambda s: self._apply(s, lookups, self._readers_groups)
        )
        return outcomes

    async def _apply(
        self, statements: Statements, changes: Sequence[Change[Any]], groups: GroupCache
    ) -> tuple[UnitOfWork, list[Any]]:
        """Apply changes in order. Each one's outcome is its result, or the error that it raised."""
        unit = await self._fetch(statements, changes, groups)
        outcomes: list[Any] = []
        for change in changes:
            try:
                with unit.all_or_nothing():
                    outcomes.append(change.apply(unit))
            except Exception as error:
                outcomes.append(error)
        return unit, outcomes

    async def _fetch(
        self, statements: Statements, changes: Sequence[Change[Any]], groups: GroupCache
    ) -> UnitOfWork:
        prefetch = Prefetch()
        for change in changes:
            change.declare(prefetch)
        unit = UnitOfWork(self.clock(), self._configured_quotas)
        if prefetch.members_of:
            await groups.fetch(statements, unit, prefetch)
        else:
            await unit.fetch(statements, prefetch)
        unit.now = self.clock()  # the wait for the lock may have been long
        return unit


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
        store.database.hides_address = True  # from here on, an error may reach a cloud's members
        yield store
    finally:
        await store.close()
