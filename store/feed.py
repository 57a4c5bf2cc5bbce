"""The change feed: one entry for each transaction, which lists what scheduling has to read again.

Every writer locks the revision row first, so entries are numbered without gaps, in commit order.
On Galera that lock holds on one node only, and it is by writing the row that two nodes conflict.
"""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import starmap
from typing import Any, NamedTuple, TypeAlias, TypeVar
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
from .columns import to_json
from .engine.database import Access, Database, StatementWork
from .engine.sql import Statements

R = TypeVar("R")

KEPT_ENTRIES = 4096
_TRIM_EVERY = 256
_KEPT_DIGESTS = 64
_SPARE_ROWS = 64

_LOCK = sa.select(schema.revision.c.value).with_for_update()
_TRIM = schema.feed.delete().where(schema.feed.c.revision <= sa.bindparam("last"))
_ENTRIES_FROM = (
    schema.feed.select()
    .where(schema.feed.c.revision >= sa.bindparam("revision"))
    .order_by(schema.feed.c.revision)
)
_LATEST = sa.select(schema.revision.c.value).scalar_subquery()
_LATEST_ENTRY = schema.feed.select().where(schema.feed.c.revision == _LATEST)
_FEW_ENTRIES_FROM = _ENTRIES_FROM.where(sa.bindparam("limit", type_=sa.BigInteger) >= _LATEST)

ChangedInstances: TypeAlias = dict[str, set[str]]
"""Instances and migrations, by the server group of their claim. Under "" are all the others."""


class FeedPosition(NamedTuple):
    """An entry of the feed. After a restore or a failover, another may have the same revision."""

    revision: int
    digest: int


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
    # Those whose claim, operation or location changed. None if the writer does not say which.
    instances: ChangedInstances | None = None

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
        self._digests: dict[int, int] = {}  # by revision: hashes of the entries last read

    async def commit(self, work: StatementWork[tuple[FeedEntry | None, R]]) -> R:
        """Lock out other writers, run ``work``, and commit what it wrote exactly once.

        The lock is taken with the first statements that ``work`` sends. It returns an entry, or
        None if it wrote nothing, and its result. If the connection is lost at the commit, the feed
        shows whether that try was stored. If it was, its result stands. Only otherwise is ``work``
        run again.
        """
        tries: list[tuple[int, str, R]] = []

        async def transaction(statements: Statements) -> R:
            locked = statements.select(_LOCK)
            if tries:
                await statements.send()
                [(latest,)], connection = locked, statements.connection
                for revision, name, result in tries:
                    if revision <= latest and await self._author(connection, revision) == name:
                        return result
                # Those are settled. On Galera, one still on its way may yet get its revision.
                tries[:] = [each for each in tries if each[0] > latest]
            entry, result = await work(statements)
            if entry is not None:
                [(latest,)], name = locked, uuid4().hex
                self.append(statements, latest + 1, replace(entry, transaction=name))
                tries.append((latest + 1, name, result))
            return result

        return await self._database.run(Access.WRITE, transaction)

    async def commit_after(
        self, revision: int, work: StatementWork[FeedEntry | None]
    ) -> FeedEntry | None:
        """Commit what ``work`` writes if a revision is still the latest, and return its entry.

        ``work`` sends nothing, so that the whole transaction takes one round trip. It is also given
        up if it returns None or inserts a row that exists, or if the lock is then long in coming,
        as what it checked may have changed.
        """
        name, text, was_tried = uuid4().hex, "", False
        entry: FeedEntry | None = None

        async def transaction(statements: Statements) -> bool:
            nonlocal entry, text, was_tried
            if was_tried:  # it failed, or the connection was lost at its commit
                await statements.send()
                if await self.lock(statements.connection) <= revision:
                    return False
                return await self._author(statements.connection, revision + 1) == name
            was_tried = statements.are_guarded = True
            has_not_waited = self._database.address.dialect.has_not_waited
            statements.execute(_lock_if_at(has_not_waited), revision)
            if has_not_waited is None:
                await statements.send()
            if written := await work(statements):
                entry = replace(written, transaction=name)
                text = self.append(statements, revision + 1, entry)
            return entry is not None

        if not await self._database.run(Access.WRITE, transaction):
            return None
        self._remember(revision + 1, text)  # the writer may apply it without reading it back
        return entry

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
        latest: int = (await connection.execute(_LOCK)).scalar_one()
        return latest

    def append(self, statements: Statements, revision: int, entry: FeedEntry) -> str:
        """Add an entry to a transaction, and now and then delete the oldest. Return its text."""
        text = to_json(entry)
        statements.insert(schema.feed, [{"revision": revision, "entry": text}])
        statements.upsert(schema.revision, [{"id": 1, "value": revision}])
        if revision % _TRIM_EVERY == 0:
            statements.execute(_TRIM, revision - KEPT_ENTRIES)
        return text

    async def revision(self) -> int:
        """Return the latest revision. It is 0 until something is stored."""
        return await self._database.read(_revision)

    async def has_had_hosts(self) -> bool:
        """Return whether a host or a provider was ever stored, as far as the feed can tell."""
        entries = await self._database.run(Access.READ, lambda s: self._entries(s, 0))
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
        run = self._database.run
        entries = await run(Access.READ, lambda s: self._entries(s, after)) if after >= 0 else None
        if entries is None:
            return await self._database.snapshot(_everything)
        if any(entry.names_records for entry in entries):
            return await run(Access.SNAPSHOT, lambda s: self._read_delta(s, after))
        return IndexDelta(after + len(entries), usages=_latest_usages(entries))

    async def position(self, statements: Statements) -> FeedPosition | None:
        """Return the last entry that a transaction sees, if there is any."""
        rows = statements.select(_LATEST_ENTRY)
        await statements.send()
        return _position(*rows[0]) if rows else None

    async def instances_since(
        self, statements: Statements, position: FeedPosition, most: int
    ) -> tuple[list[ChangedInstances], FeedPosition] | None:
        """Return the instances of each entry after a position, and the position of the last.

        Return None if there are over ``most`` entries, or if the feed cannot tell what changed.
        """
        rows = statements.select(_FEW_ENTRIES_FROM, position.revision, position.revision + most)
        await statements.send()
        if not rows or _position(*rows[0]) != position:
            return None
        changes = []
        for _, text in rows[1:]:
            if (instances := self._parse(text).instances) is None:
                return None
            changes.append(instances)
        return changes, _position(*rows[-1])

    async def _entries(self, statements: Statements, after: int) -> list[FeedEntry] | None:
        """Return the entries after a revision, or None if the reader has to start afresh.

        That is so if its own entry is gone or is another one: the feed has been trimmed past it,
        or the database has gone back in time, by a restore or a failover.
        """
        rows = statements.select(_ENTRIES_FROM, after)
        await statements.send()
        texts: dict[int, str] = dict(rows)
        if after == 0:
            intact = not texts or 1 in texts
        else:
            own = hash(texts[after]) if after in texts else None
            intact = own is not None and own == self._digests.get(after, own)
        if not intact:
            self._digests.clear()
            return None
        if texts:
            self._remember(max(texts), texts[max(texts)])
        return [self._parse(text) for revision, text in texts.items() if revision > after]

    def _remember(self, revision: int, text: str) -> None:
        self._digests[revision] = hash(text)
        if len(self._digests) > _KEPT_DIGESTS:
            del self._digests[min(self._digests)]

    async def _read_delta(self, statements: Statements, after: int) -> IndexDelta:
        """Return a delta that is filled in when the last statements are sent, with the COMMIT."""
        entries = await self._entries(statements, after)
        if entries is None:
            return await _everything(statements.connection)

        def touched(table: sa.Table, record: Callable[..., R]) -> dict[str, R | None]:
            found = dict.fromkeys(uuid for entry in entries for uuid in getattr(entry, table.name))
            statements.select_in(table.c.uuid, found, lambda r: found.update(_by_uuid(r, record)))
            return found

        usages = _latest_usages(entries)
        delta = IndexDelta(
            after + len(entries),
            usages=usages,
            providers=touched(schema.providers, Provider),
            hosts=touched(schema.hosts, Host),
            aggregates=touched(schema.aggregates, AggregateInfo),
            cells=touched(schema.cells, Cell),
            details=touched(schema.details, NodeDetails),
            topologies=touched(schema.topologies, NodeTopology),
        )
        # A provider may have been removed and made again, so its usage is read with it.
        usages += map(Usage, delta.providers)
        column = schema.usages.c.provider_uuid
        statements.select_in(column, delta.providers, lambda r: usages.extend(starmap(Usage, r)))
        return delta


@functools.cache
def _lock_if_at(condition: str | None) -> sa.Update:
    """Return SQL that locks the revision row. It fails, by writing NULL, at another revision."""
    value = schema.revision.c.value
    is_expected = value == sa.bindparam("expected")
    guard = sa.and_(is_expected, sa.text(condition)) if condition else is_expected
    return schema.revision.update().values(value=sa.case((guard, value)))


def _position(revision: int, entry: str) -> FeedPosition:
    return FeedPosition(revision, hash(entry))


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
