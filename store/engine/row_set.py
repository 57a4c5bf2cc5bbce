"""The rows of one table that a transaction has in hand, edited in memory and written together."""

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
Journal: TypeAlias = list[tuple["RowSet[Any]", str, Any]]
"""What each edit overwrote, so that one change's edits can be taken back."""


class RowSet(Generic[R]):
    """Only rows that were fetched are here: one that was not asked for reads as absent."""

    def __init__(self, table: sa.Table, record: Callable[..., R], journal: Journal) -> None:
        self.table = table
        self._record = record
        self._journal = journal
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
        return self._edited.keys()

    def where(self, column: str, value: object) -> list[R]:
        if column not in self._lookups:
            lookup = self._lookups[column] = defaultdict(dict)
            for key, row in self._rows.items():
                lookup[getattr(row, column)][key] = None
        return [self._rows[key] for key in self._lookups[column].get(value, ())]

    def first(self, column: str, value: object) -> R | None:
        return next(iter(self.where(column, value)), None)

    def put(self, row: R) -> R:
        self._edit(getattr(row, self._key.name), row)
        return row

    def delete(self, key: str) -> None:
        self._edit(key, None)

    def restore(self, key: str, row: R | None) -> None:
        """Set a row without a journal entry."""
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
        wanted = set(values) - self._asked[column]
        if column == self._key.name:
            wanted -= self._rows.keys()
        self._asked[column] |= wanted
        await self._take(connection, await sql.select_in(connection, self.table.c[column], wanted))

    async def fetch_null(self, connection: AsyncConnection, column: str) -> None:
        query = self.table.select().where(self.table.c[column].is_(None))
        await self._take(connection, (await connection.execute(query)).all())

    async def _take(self, connection: AsyncConnection, rows: Sequence[Any]) -> None:
        fresh = [row for row in rows if row[0] not in self._stored]
        for row, record in zip(fresh, await self._records(connection, fresh), strict=True):
            self._stored[row[0]] = record
            self.restore(row[0], record)

    async def write(self, writes: Writes, changes: dict[str, R | None]) -> None:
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
        self._journal.append((self, key, self._rows.get(key)))
        self._edited[key] = None
        self.restore(key, row)


class ConsumerRowSet(RowSet[Consumer]):
    """Consumers, each read and written with its rows of the allocations table."""

    def __init__(self, journal: Journal) -> None:
        super().__init__(schema.consumers, Consumer, journal)

    async def write(self, writes: Writes, changes: dict[str, Consumer | None]) -> None:
        await super().write(writes, changes)
        replaced = [uuid for uuid in changes if uuid in self._stored]
        await sql.delete_in(writes.connection, schema.allocations.c.consumer_uuid, replaced)
        rows = [
            {"consumer_uuid": uuid, "provider_uuid": provider, "resource_class": name, "amount": n}
            for uuid, consumer in changes.items()
            if consumer
            for provider, resources in consumer.allocations.items()
            for name, n in resources.items()
        ]
        writes.insert(schema.allocations, rows)

    async def _records(self, connection: AsyncConnection, rows: Sequence[Any]) -> list[Consumer]:
        held: dict[str, dict[str, dict[str, int]]] = {row.uuid: {} for row in rows}
        found = await sql.select_in(connection, schema.allocations.c.consumer_uuid, held)
        for uuid, provider, name, amount in found:
            held[uuid].setdefault(provider, {})[name] = amount
        return [replace(Consumer(*row), allocations=held[row.uuid]) for row in rows]
