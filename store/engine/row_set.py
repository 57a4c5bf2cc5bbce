"""The rows of one table that a transaction has fetched, edited in memory and written together."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, Generic, TypeAlias, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from .. import schema
from ..records import Consumer
from . import sql
from .sql import Writes

R = TypeVar("R")
UndoLog: TypeAlias = list[tuple["RowSet[Any]", str, Any]]
"""The row that each edit overwrote, so that one change's edits can be undone."""


class RowSet(Generic[R]):
    """The fetched rows of one table, by key. A row that was not fetched reads as absent."""

    def __init__(self, table: sa.Table, record: Callable[..., R], undo_log: UndoLog) -> None:
        self.table = table
        self._record = record
        self._undo_log = undo_log
        self._key = table.columns[0]
        self._stored: dict[str, R] = {}
        self._rows: dict[str, R] = {}
        self._edited: dict[str, None] = {}
        self._asked: defaultdict[str, set[str]] = defaultdict(set)
        self._lookups: dict[str, defaultdict[object, dict[str, None]]] = {}

    def __iter__(self) -> Iterator[R]:
        return iter(self._rows.values())

    def __getitem__(self, key: str) -> R:
        return self._rows[key]

    def get(self, key: str | None) -> R | None:
        return None if key is None else self._rows.get(key)

    def stored(self, key: str) -> R | None:
        """Return a row as it was before this transaction."""
        return self._stored.get(key)

    @property
    def edited(self) -> Collection[str]:
        """The keys of the rows that were put or deleted, even if that was undone."""
        return self._edited.keys()

    def where(self, column: str, value: object) -> list[R]:
        """Return the fetched rows that have a value in a column."""
        if column not in self._lookups:
            lookup = self._lookups[column] = defaultdict(dict)
            for key, row in self._rows.items():
                lookup[getattr(row, column)][key] = None
        return [self._rows[key] for key in self._lookups[column].get(value, ())]

    def first(self, column: str, value: object) -> R | None:
        """Return one fetched row that has a value in a column, if there is any."""
        return next(iter(self.where(column, value)), None)

    def put(self, row: R) -> R:
        self._edit(getattr(row, self._key.name), row)
        return row

    def delete(self, key: str) -> None:
        self._edit(key, None)

    def restore(self, key: str, row: R | None) -> None:
        """Set or remove a row without adding to the undo log."""
        for column, lookup in self._lookups.items():
            if key in self._rows:
                del lookup[getattr(self._rows[key], column)][key]
            if row is not None:
                lookup[getattr(row, column)][key] = None
        if row is None:
            self._rows.pop(key, None)
        else:
            self._rows[key] = row

    def changes(self) -> dict[str, R | None]:
        """Return the rows that differ from what is stored. A deleted one maps to None."""
        rows, stored = self._rows, self._stored
        return {key: rows.get(key) for key in self._edited if rows.get(key) != stored.get(key)}

    async def fetch(
        self, connection: AsyncConnection, column: str, values: Collection[str]
    ) -> None:
        """Fetch the rows that have one of the values in a column, unless they are here already."""
        wanted = set(values) - self._asked[column]
        if column == self._key.name:
            wanted -= self._rows.keys()
        self._asked[column] |= wanted
        await self._add_fetched(
            connection, await sql.select_in(connection, self.table.c[column], wanted)
        )

    async def fetch_null(self, connection: AsyncConnection, column: str) -> None:
        """Fetch the rows in which a column is NULL."""
        query = self.table.select().where(self.table.c[column].is_(None))
        await self._add_fetched(connection, (await connection.execute(query)).all())

    async def _add_fetched(self, connection: AsyncConnection, rows: Sequence[Any]) -> None:
        fresh = [row for row in rows if row[0] not in self._stored]
        for row, record in zip(fresh, await self._records(connection, fresh), strict=True):
            self._stored[row[0]] = record
            self.restore(row[0], record)

    async def write(self, writes: Writes, changes: dict[str, R | None]) -> None:
        """Delete the rows that are gone, and add the new and the edited ones to ``writes``."""
        names = self.table.columns.keys()
        gone: list[str] = []
        new: list[dict[str, Any]] = []
        edited: list[dict[str, Any]] = []
        for key, row in changes.items():
            if row is None:
                gone.append(key)
            else:
                values = {name: getattr(row, name) for name in names}
                (edited if key in self._stored else new).append(values)
        await sql.delete_in(writes.connection, self._key, gone)
        writes.upsert(self.table, edited)
        writes.insert(self.table, new)

    async def _records(self, connection: AsyncConnection, rows: Sequence[Any]) -> list[R]:
        return [self._record(*row) for row in rows]

    def _edit(self, key: str, row: R | None) -> None:
        self._undo_log.append((self, key, self._rows.get(key)))
        self._edited[key] = None
        self.restore(key, row)


class ConsumerRowSet(RowSet[Consumer]):
    """Consumers, each read and written with its rows of the allocations table."""

    def __init__(self, undo_log: UndoLog) -> None:
        super().__init__(schema.consumers, Consumer, undo_log)

    async def write(self, writes: Writes, changes: dict[str, Consumer | None]) -> None:
        await super().write(writes, changes)
        replaced = [uuid for uuid in changes if uuid in self._stored]
        await sql.delete_in(writes.connection, schema.allocations.c.consumer_uuid, replaced)
        rows = [
            {
                "consumer_uuid": uuid,
                "provider_uuid": provider,
                "resource_class": name,
                "amount": n,
                "place": place,
            }
            for uuid, consumer in changes.items()
            if consumer
            for place, (provider, resources) in enumerate(consumer.allocations.items())
            for name, n in resources.items()
        ]
        writes.insert(schema.allocations, rows)

    async def _records(self, connection: AsyncConnection, rows: Sequence[Any]) -> list[Consumer]:
        held: dict[str, dict[str, dict[str, int]]] = {row.uuid: {} for row in rows}
        found = await sql.select_in(connection, schema.allocations.c.consumer_uuid, held)
        for uuid, provider, name, amount, _ in sorted(found, key=lambda row: row.place or 0):
            held[uuid].setdefault(provider, {})[name] = amount
        return [replace(Consumer(*row), allocations=held[row.uuid]) for row in rows]
