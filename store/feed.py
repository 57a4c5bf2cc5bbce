"""The change feed: one entry for each transaction, which lists what scheduling has to read again.

Every writer locks the revision row first, so entries are numbered without gaps, in commit order.
On Galera that lock holds on one node only, and it is by writing the row that two nodes conflict.
"""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar
from uuid import uuid4

import pydantic
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ..concurrency import SharedRun
from ..objects.errors import Unavailable
from ..providers.details import NodeDetails
from ..providers.host import AggregateInfo, Cell, Host
from ..providers.index.delta import IndexDelta
from ..providers.index.index import Index
from ..providers.numa.topology import NodeTopology
from ..providers.provider import Provider, Usage
from . import schema
from .engine import sql
from .engine.database import Database
from .engine.sql import Writes

R = TypeVar("R")

KEPT_ENTRIES = 4096
_TRIM_EVERY = 256
_KEPT_DIGESTS = 64
_SPARE_ROWS = 64


@dataclass(frozen=True, slots=True)
class FeedEntry:
    """The UUIDs of the records that one transaction changed.

    Usages are included whole, as most entries hold nothing else and so need no second read.
    """

    providers: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    aggregates: tuple[str, ...] = ()
    usages: tuple[Usage, ...] = ()
    cells: tuple[str, ...] = ()
    topologies: tuple[str, ...] = ()
    details: tuple[str, ...] = ()
    transaction: str = ""  # by which a writer that lost its connection recognises its own entry

    @property
    def names_records(self) -> bool:
        """Whether anything changed that must be read from its own table."""
        of_nodes = self.providers or self.topologies or self.details
        return bool(of_nodes or self.hosts or self.aggregates or self.cells)


class Feed:
    """Appends entries for writers, and tells readers what changed after a revision."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._parse = pydantic.TypeAdapter(FeedEntry).validate_json
        revision, feed = schema.revision, schema.feed
        self._lock = sa.select(revision.c.value).with_for_update()
        self._after = feed.select().where(feed.c.revision >= sa.bindparam("after"))
        self._after = self._after.order_by(feed.c.revision)
        self._digests: dict[int, int] = {}  # by revision: hashes of the entries last read

    async def commit(self, work: Callable[[Writes], Awaitable[tuple[FeedEntry | None, R]]]) -> R:
        """Lock out other writers, run ``work``, and commit what it wrote exactly once.

        ``work`` returns an entry, or None if it wrote nothing, and its result. If the connection is
        lost at the commit, the feed shows whether that try was stored. If it was, its result
        stands. Only otherwise is ``work`` run again.
        """
        tries: list[tuple[int, str, R]] = []

        async def transaction(connection: AsyncConnection) -> R:
            latest = await self.lock(connection)
            for revision, name, result in tries:
                if revision <= latest and await self._author(connection, revision) == name:
                    return result
            # Those are settled. On Galera, one that is still on its way may yet get its revision.
            tries[:] = [each for each in tries if each[0] > latest]
            async with sql.together(connection) as writes:
                entry, result = await work(writes)
                if entry is not None:
                    name = uuid4().hex
                    await self.append(writes, latest + 1, replace(entry, transaction=name))
                    tries.append((latest + 1, name, result))
            return result

        return await self._database.write(transaction)

    async def _author(self, connection: AsyncConnection, revision: int) -> str:
        """Return the name of the transaction that was given a revision."""
        query = sa.select(schema.feed.c.entry).where(schema.feed.c.revision == revision)
        if (entry := await connection.scalar(query)) is None:
            raise Unavailable(
                "The connection to the database was lost, and the change may or may not be stored."
            )
        return self._parse(entry).transaction

    async def lock(self, connection: AsyncConnection) -> int:
        """Wait for every earlier writer to finish, and return the latest revision."""
        latest: int = (await connection.execute(self._lock)).scalar_one()
        return latest

    async def append(self, writes: Writes, revision: int, entry: FeedEntry) -> None:
        """Add an entry to a transaction's writes, and now and then delete the oldest entries."""
        writes.insert(schema.feed, [{"revision": revision, "entry": schema.to_json(entry)}])
        writes.upsert(schema.revision, [{"id": 1, "value": revision}])
        if revision % _TRIM_EVERY == 0:
            old = schema.feed.c.revision <= revision - KEPT_ENTRIES
            await writes.connection.execute(schema.feed.delete().where(old))

    async def revision(self) -> int:
        """Return the latest revision. It is 0 until something is stored."""
        return await self._database.read(_revision)

    async def has_had_hosts(self) -> bool:
        """Return whether a host or a provider was ever stored, as far as the feed can tell."""
        entries = await self._database.read(lambda connection: self._entries(connection, 0))
        return entries is None or any(entry.hosts or entry.providers for entry in entries)

    async def changes_for(self, index: Index) -> IndexDelta:
        """Return what an index lacks, or everything if a new index would be much smaller.

        A removed tree keeps its row, so this is how those rows are reclaimed.
        """
        trees = len(index.forest.trees)
        is_sparse = len(index.roots) - trees > max(_SPARE_ROWS, trees // 4)
        return await self.changes_since(-1 if is_sparse else index.revision)

    async def changes_since(self, after: int) -> IndexDelta:
        """Return all that was committed after a revision. With -1, that is everything."""
        entries = (
            await self._database.read(lambda c: self._entries(c, after)) if after >= 0 else None
        )
        if entries is None:
            return await self._database.snapshot(_everything)
        if any(entry.names_records for entry in entries):
            return await self._database.snapshot(
                lambda connection: self._read_delta(connection, after)
            )
        return IndexDelta(after + len(entries), usages=_latest_usages(entries))

    async def _entries(self, connection: AsyncConnection, after: int) -> list[FeedEntry] | None:
        """Return the entries after a revision, or None if the reader has to start afresh.

        That is so if its own entry is gone or is another one: the feed has been trimmed past it,
        or the database has gone back in time, by a restore or a failover.
        """
        rows = (await connection.execute(self._after, {"after": after})).all()
        if after == 0:
            intact = not rows or rows[0].revision == 1
        else:
            own = hash(rows[0].entry) if rows and rows[0].revision == after else None
            intact = own is not None and own == self._digests.get(after, own)
        if not intact:
            self._digests.clear()
            return None
        if rows:
            self._digests[rows[-1].revision] = hash(rows[-1].entry)
            if len(self._digests) > _KEPT_DIGESTS:
                del self._digests[min(self._digests)]
        return [self._parse(row.entry) for row in rows if row.revision > after]

    async def _read_delta(self, connection: AsyncConnection, after: int) -> IndexDelta:
        entries = await self._entries(connection, after)
        if entries is None:
            return await _everything(connection)

        async def touched(table: sa.Table, record: Callable[..., R]) -> dict[str, R | None]:
            uuids = dict.fromkeys(uuid for entry in entries for uuid in getattr(entry, table.name))
            rows = await sql.select_in(connection, table.c.uuid, uuids)
            return {**uuids, **_by_uuid(rows, record)}

        providers = await touched(schema.providers, Provider)
        # A provider may have been removed and made again, so its usage is read with it.
        again = await sql.select_in(connection, schema.usages.c.provider_uuid, providers)
        usages = {uuid: Usage(uuid) for uuid in providers} | _by_uuid(again, Usage)
        return IndexDelta(
            after + len(entries),
            providers=providers,
            hosts=await touched(schema.hosts, Host),
            aggregates=await touched(schema.aggregates, AggregateInfo),
            usages=[*_latest_usages(entries), *usages.values()],
            cells=await touched(schema.cells, Cell),
            details=await touched(schema.details, NodeDetails),
            topologies=await touched(schema.topologies, NodeTopology),
        )


async def _revision(connection: AsyncConnection) -> int:
    latest: int = (await connection.execute(sa.select(schema.revision.c.value))).scalar_one()
    return latest


async def _everything(connection: AsyncConnection) -> IndexDelta:
    async def every(table: sa.Table, record: Callable[..., R]) -> dict[str, R]:
        return _by_uuid((await connection.execute(table.select())).all(), record)

    return IndexDelta(
        await _revision(connection),
        whole=True,
        providers=await every(schema.providers, Provider),
        hosts=await every(schema.hosts, Host),
        aggregates=await every(schema.aggregates, AggregateInfo),
        usages=list((await every(schema.usages, Usage)).values()),
        cells=await every(schema.cells, Cell),
        details=await every(schema.details, NodeDetails),
        topologies=await every(schema.topologies, NodeTopology),
    )


def _by_uuid(rows: Collection[Any], record: Callable[..., R]) -> dict[str, R]:
    return {row[0]: record(*row) for row in rows}


def _latest_usages(entries: Sequence[FeedEntry]) -> list[Usage]:
    return list({u.provider_uuid: u for entry in entries for u in entry.usages}.values())


class Follower:
    """Keeps an index up to date with the feed. Callers that wait share the next read of it."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._index = Index()
        self._reads = SharedRun()

    async def current(self) -> Index:
        """Return an index that shows all that was committed before this call."""
        await self._reads.run(self._catch_up)
        return self._index

    async def _catch_up(self) -> None:
        delta = await self._feed.changes_for(self._index)
        index = Index() if delta.whole else self._index
        try:
            index.apply(delta)
        except Exception:
            self._index = Index()  # it may be half updated
            raise
        self._index = index
