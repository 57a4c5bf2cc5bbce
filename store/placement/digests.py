"""Checksums of consumers, by which two databases are compared without reading their rows out.

Each database gives the same rows in the same words, so equal consumers have equal checksums. One
that differs goes unnoticed with a chance of 1 in 2**32.
"""

import itertools
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any, TypeAlias

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

ConsumerRows: TypeAlias = Sequence[sa.Select[*tuple[Any, ...]]]
"""Queries for all rows about consumers. The first column of each is the consumer's UUID."""

_PREFIX_LENGTH = 3
_PREFIXES_AT_ONCE = 128  # with many more, MariaDB would group their rows on disk


async def by_prefix(connection: AsyncConnection, queries: ConsumerRows) -> Counter[str]:
    """Return a checksum of the consumers whose UUIDs start alike, for each such start."""
    sums: Counter[str] = Counter()
    for query in queries:
        await _add(connection, query, _PREFIX_LENGTH, sums)
    return sums


async def by_consumer(
    connection: AsyncConnection, queries: ConsumerRows, prefixes: Collection[str]
) -> dict[str, int]:
    """Return a checksum of each consumer whose UUID, as it is spelled, has one of the prefixes."""
    sums: Counter[str] = Counter()
    listed = sorted(prefixes)
    for query in queries if prefixes else ():
        if connection.dialect.name != "mysql":
            await _add(connection, query, 36, sums)
            continue
        for start in range(0, len(listed), _PREFIXES_AT_ONCE):
            some = listed[start : start + _PREFIXES_AT_ONCE]
            starts = (query.selected_columns[0].like(f"{_escaped(prefix)}%") for prefix in some)
            await _add(connection, query.where(sa.or_(*starts)), 36, sums)
    wanted = set(prefixes)
    return {uuid: total for uuid, total in sums.items() if uuid[:_PREFIX_LENGTH] in wanted}


def checksum(*columns: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    """Return MariaDB's sum of the checksums of rows.

    CRC32 is linear, so two rows that swap a value could cancel out. The second one, which is of
    the first one's decimal digits, prevents that, at a fraction of a cryptographic hash's cost.
    """
    joined = sa.func.concat_ws(sa.literal_column("x'01'"), *columns)
    return sa.func.sum(sa.func.crc32(sa.func.crc32(joined)))


async def _add(
    connection: AsyncConnection, query: sa.Select[*tuple[Any, ...]], width: int, sums: Counter[str]
) -> None:
    uuid = query.selected_columns[0]
    if connection.dialect.name == "mysql":
        start = sa.cast(sa.func.left(uuid, width), sa.BINARY).label("start")
        summed = query.with_only_columns(start, checksum(*query.selected_columns))
        for key, total in await connection.execute(summed.group_by("start")):
            sums[key.decode()] += int(total)
        return
    for within in _ranges(uuid):  # the other databases have no CRC32
        for row in await connection.execute(query.where(within)):
            text = "\x01".join(str(value) for value in row if value is not None)
            sums[row[0][:width]] += zlib.crc32(b"%d" % zlib.crc32(text.encode()))


def _ranges(uuid: sa.ColumnElement[str]) -> Iterator[sa.ColumnElement[bool]]:
    """Split a table in four, so that it is never in memory as a whole."""
    yield uuid < "4"
    for low, high in itertools.pairwise("48c"):
        yield (uuid >= low) & (uuid < high)
    yield uuid >= "c"


def _escaped(prefix: str) -> str:
    return "".join(f"\\{character}" if character in "\\%_" else character for character in prefix)
