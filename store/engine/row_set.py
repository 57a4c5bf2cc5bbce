"""The rows of one table that a transaction has fetched, edited in memory and written together."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from .. import schema
from ..records import Consumer
from .round_trips import Row
from .sql import Statements, together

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

    def ask(self, statements: Statements, column: str, values: Collection[str]) -> None:
        """Add a query for the rows that have one of the values in a column, unless they are here.

        They are added to this set once the statements are sent.
        """
        if not values:
            return
        wanted = set(values) - self._asked[column]
        if column == self._key.name:
            wanted = wanted.difference(self._rows)
        if wanted:
            self._asked[column] |= wanted
            self._select(statements, column, wanted)

    async def fetch(
        self, connection: AsyncConnection, column: str, values: Collection[str]
    ) -> None:
        """Fetch at once what ``ask`` would ask for."""
        async with together(connection) as statements:
            self.ask(statements, column, values)

    def assume(self, known: Mapping[str, R], keys: Iterable[str]) -> None:
        """Take rows from a copy of the table in memory, as if they had been fetched."""
        for key in keys:
            if row := known.get(key):
                self._stored[key] = row
                self.restore(key, row)

    async def fetch_null(self, connection: AsyncConnection, column: str) -> None:
        """Fetch the rows in which a column is NULL."""
        query = self.table.select().where(self.table.c[column].is_(None))
        self._add_fetched((await connection.execute(query)).all())

    def write(self, statements: Statements, changes: dict[str, R | None]) -> None:
        """Add the statements that delete the rows that are gone, and write the others."""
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
        statements.delete_in(self._key, gone)
        statements.upsert(self.table, edited)
        statements.insert(self.table, new)

    def _select(self, statements: Statements, column: str, values: Collection[str]) -> None:
        statements.select_in(self.table.c[column], values, self._add_fetched)

    def _add_fetched(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if row[0] not in self._stored:
                record = self._stored[row[0]] = self._record(*row)
                self.restore(row[0], record)

    def _edit(self, key: str, row: R | None) -> None:
        self._undo_log.append((self, key, self._rows.get(key)))
        self._edited[key] = None
        self.restore(key, row)


class ConsumerRowSet(RowSet[Consumer]):
    """Consumers, each read and written with its rows of the allocations table."""

    def __init__(self, undo_log: UndoLog) -> None:
        super().__init__(schema.consumers, Consumer, undo_log)

    def write(self, statements: Statements, changes: dict[str, Consumer | None]) -> None:
        super().write(statements, changes)
        replaced = [uuid for uuid in changes if uuid in self._stored]
        statements.delete_in(schema.allocations.c.consumer_uuid, replaced)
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
        statements.insert(schema.allocations, rows)

    def _select(self, statements: Statements, column: str, values: Collection[str]) -> None:
        """Ask for consumers, and add them once their allocations are here too."""
        held: defaultdict[str, dict[str, dict[str, int]]] = defaultdict(dict)

        def note(allocations: Sequence[Row]) -> None:
            for uuid, provider, name, amount, _ in sorted(allocations, key=lambda row: row[4] or 0):
                held[uuid].setdefault(provider, {})[name] = amount

        def complete(rows: Sequence[Row]) -> None:
            uuids = [row[0] for row in rows if row[0] not in self._stored]
            statements.select_in(schema.allocations.c.consumer_uuid, uuids, note)
            statements.then(lambda: self._add_fetched((*row, held[row[0]]) for row in rows))

        statements.select_in(self.table.c[column], values, complete)
