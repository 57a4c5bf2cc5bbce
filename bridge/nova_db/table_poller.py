"""Following one of Nova's tables by the digests of its rows.

Timestamps only say where to look first. Whether a row has changed is told by a digest of the
columns that we read, so two updates in one second are two changes, and a heartbeat is none.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeAlias, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

R = TypeVar("R")
Found: TypeAlias = dict[int, tuple[int, R] | None]
"""By row id: its digest and its record, or None if it has gone."""

MAX_IDS = 1000


@dataclass(frozen=True, eq=False)
class Table(Generic[R]):
    """One of Nova's tables: which rows and columns to read, and the record to make of a row."""

    name: str
    reads: tuple[str, ...]  # the arguments of ``record``
    record: Callable[..., R]
    live: str = "TRUE"  # which rows count, in SQL
    tests: tuple[str, ...] = ()  # the further columns that ``live`` names
    stamps: tuple[str, ...] = ()  # a change sets one of these; with none, every read is whole

    @property
    def columns(self) -> Sequence[str]:
        """Every column that the table must have."""
        return ("id", *self.reads, *self.tests, *self.stamps)


class TablePoller(Generic[R]):
    """Keeps a copy of one table's records, and finds the rows that have changed."""

    def __init__(self, table: Table[R]) -> None:
        self.table = table
        self._rows: dict[int, tuple[int, R]] = {}
        self._sum = 0
        name, live = table.name, f"({table.live})"
        reads = [f"`{column}`" for column in table.reads]
        joined = ", ".join(f"IFNULL(CAST({column} AS BINARY), x'00')" for column in reads)
        digest = f"SHA2(CONCAT_WS(x'01', id, {joined}), 256)"
        digest = f"CAST(CONV(LEFT({digest}, 14), 16, 10) AS UNSIGNED)"
        recent = " OR ".join(f"{stamp} >= :since" for stamp in table.stamps)
        self._total = sa.text(f"SELECT IFNULL(SUM({digest}), 0) FROM {name} WHERE {live}")
        self._all = sa.text(f"SELECT id, {digest} FROM {name} WHERE {live}")
        self._recent = sa.text(f"SELECT id, IF({live}, {digest}, NULL) FROM {name} WHERE {recent}")
        self._fetch = sa.text(
            f"SELECT id, {digest}, {', '.join(reads)} FROM {name} WHERE id IN :ids"
        ).bindparams(sa.bindparam("ids", expanding=True))

    def __iter__(self) -> Iterator[R]:
        return (record for _, record in self._rows.values())

    async def poll(self, snapshot: AsyncConnection, since: datetime | None) -> Found[R]:
        """Return the rows that differ from the copy: among those stamped since then, or in all."""
        digests: Mapping[int, Any]
        if since and self.table.stamps:
            digests = {
                row[0]: row[1] for row in await snapshot.execute(self._recent, {"since": since})
            }
        elif await snapshot.scalar(self._total) == self._sum:
            return {}
        else:
            digests = dict.fromkeys(self._rows)
            digests |= {row[0]: row[1] for row in await snapshot.execute(self._all)}
        found: Found[R] = {}
        wanted = []
        for id_, digest in digests.items():
            held = self._rows.get(id_)
            if digest is None:
                if held:
                    found[id_] = None
            elif held is None or held[0] != digest:
                wanted.append(id_)
        for start in range(0, len(wanted), MAX_IDS):
            ids = {"ids": wanted[start : start + MAX_IDS]}
            for id_, digest, *values in await snapshot.execute(self._fetch, ids):
                found[id_] = digest, self.table.record(*values)
        return found

    def apply(self, found: Found[R]) -> list[tuple[R | None, R | None]]:
        """Update the copy with what ``poll`` found. Return each changed record, old and new."""
        changes = []
        for id_, row in found.items():
            old_digest, old = self._rows.pop(id_, (0, None))
            new_digest, new = row or (0, None)
            if row:
                self._rows[id_] = row
            self._sum += new_digest - old_digest
            if old != new:
                changes.append((old, new))
        return changes
