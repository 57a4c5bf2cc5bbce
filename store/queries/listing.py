"""Reading one page of a list, at a cost that follows the page.

It takes three steps: choose the keys, drop those past the page's size in bytes, and read the rows.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from ...objects.errors import InvalidRequest
from ..store import Store
from .attributes import Attribute, Check, Sort, Values
from .conditions import Condition, TimeRange, byte_count, following, unindexed, within
from .paging import Query, Window, select

R = TypeVar("R")

MAX_PAGE_BYTES = 8 * 2**20
MAX_CHECK_SECONDS = 10
_SLICE_SECONDS = 0.005  # of checking, after which other requests get a turn
_BATCH_ROWS = 2000
FEW_CHANGED = 2000  # up to this many changed rows are found by their time, and then sorted


@dataclass(frozen=True)
class Listing:
    """The rows of a list, and their default order."""

    rows: Query
    key: sa.Column[str]  # unique. It breaks ties in ``order``
    order: Sequence[sa.ColumnElement[Any]] = ()
    descending: bool = False
    scope: Sequence[Condition] = ()
    """What the caller may see. A marker outside it is refused like one that does not exist."""
    where: Sequence[Condition] = ()
    parts: Sequence[Condition] = ()
    """Conditions of which each row meets one, and for each of which an index has the order."""
    indexes: Sequence[str] = ()
    """Which indexes MariaDB may use. With a free choice, it reads all that precedes a marker."""
    columns: Mapping[str, sa.ColumnElement[Any]] = field(default_factory=dict)
    """What checks and sorts may read."""
    checks: Sequence[Check] = ()
    large: Sequence[sa.ColumnElement[Any]] = ()
    """The columns that count towards a page's bytes."""
    marker: sa.ColumnElement[str] | None = None
    """What a marker names, if not the key."""


@dataclass(frozen=True)
class Page(Generic[R]):
    """The records in a window, or as many of them as fit in a page's bytes."""

    items: list[R]
    next_marker: str | None  # None if this page is known to be the last


async def read_page(
    store: Store, listing: Listing, window: Window, record: Callable[..., R]
) -> Page[R]:
    """Return a page of records, each made of a row's columns. Only a limited page is ever cut."""
    chosen = await _choose(store, listing, window)
    is_full = len(chosen) == window.limit
    if listing.large and window.limit is not None:
        count = await _how_many_fit(store, listing, [row["_key"] for row in chosen])
        chosen, is_full = chosen[:count], is_full or count < len(chosen)
    # A row may have changed since it was chosen. As a WHERE, this would compete for the index.
    matches = sa.and_(
        sa.true(), *listing.where, *([sa.or_(*listing.parts)] if listing.parts else [])
    )
    query = listing.rows.add_columns(sa.case((matches, listing.key)).label("_key"))
    records = {}
    for start in range(0, len(chosen), _BATCH_ROWS):
        keys = [row["_key"] for row in chosen[start : start + _BATCH_ROWS]]
        for *columns, key in await select(store, query.where(listing.key.in_(keys))):
            records[key] = record(*columns)
    items = [records[row["_key"]] for row in chosen if row["_key"] in records]
    return Page(items, chosen[-1]["_marker"] if chosen and is_full else None)


async def changed_within(
    store: Store,
    key: sa.ColumnElement[str],
    updated_at: sa.Column[float],
    times: TimeRange,
    parts: Sequence[Condition],
) -> Sequence[Condition]:
    """Narrow the parts of a listing to the rows that last changed in a range of times.

    No index has those in the list's order. If they are few, they are named by their keys. If they
    are many, sorting them for each page would cost more than passing over the other rows once.
    """
    if not times.is_bounded:
        return parts
    in_range = sa.and_(*within(updated_at, times))
    changed = sa.select(key).where(in_range).order_by(updated_at).limit(FEW_CHANGED + 1)
    rows = await select(store, _from_each(parts, changed).select().limit(FEW_CHANGED + 1))
    if len(rows) > FEW_CHANGED:
        return [part & unindexed(in_range) for part in parts]
    return [key.in_([row[0] for row in rows]) & unindexed(sa.or_(*parts) & in_range)]


async def _choose(store: Store, listing: Listing, window: Window) -> list[Values]:
    """Return the window's rows in order, with only the columns that choosing them needs."""
    sort: Sequence[Sort] = window.sort
    if sort:
        listing = replace(listing, descending=sort[0].descending)
        if len(sort) == 1 and _is_default_order(listing, sort[0]):
            sort = ()
    attributes = [each.attribute for each in listing.checks] + [each.attribute for each in sort]
    names = {name for attribute in attributes for name in attribute.columns}
    marker = listing.key if listing.marker is None else listing.marker
    query = listing.rows.with_only_columns(
        *(column.label(name) for name, column in _order_of(listing).items()),
        marker.label("_marker"),
        *(listing.columns[name].label(name) for name in sorted(names)),
    ).where(*listing.scope)
    after = None
    if window.marker is not None:
        marked = query.where(marker == window.marker).order_by(*listing.order).limit(1)
        if not (found := await select(store, marked)):
            raise InvalidRequest(f"The marker {window.marker[:255]} was not found.")
        after = found[0]._mapping
    if window.limit == 0:
        return []
    query = query.where(*listing.where)
    if listing.indexes:
        hint = f"FORCE INDEX ({', '.join(listing.indexes)})"
        query = query.with_hint(listing.key.table, hint, "mysql")
    if sort:
        ties = [Sort(Attribute([name]), listing.descending) for name in _order_of(listing)]
        sort = [*sort, *ties]
        return await _sorted(_checked(store, listing, query, None), sort, after, window.limit)
    if not listing.checks:
        ordered = _in_order(listing, query, after, window.limit)
        ordered = ordered.offset(window.offset) if window.offset and not after else ordered
        return [row._mapping for row in await select(store, ordered)]
    chosen: list[Values] = []
    async with contextlib.aclosing(_checked(store, listing, query, after)) as batches:
        async for batch in batches:
            chosen += batch
            if window.limit is not None and len(chosen) >= window.limit:
                break
    return chosen[: window.limit]


def _order_of(listing: Listing) -> dict[str, sa.ColumnElement[Any]]:
    """Return the columns of the default order, by the names that a chosen row has them under."""
    return {f"_order{n}": column for n, column in enumerate(listing.order)} | {"_key": listing.key}


def _is_default_order(listing: Listing, sort: Sort) -> bool:
    attribute, first = sort.attribute, [*listing.order, listing.key][0]
    return attribute.derive is None and listing.columns[attribute.columns[0]] is first


def _in_order(listing: Listing, query: Query, after: Values | None, limit: int | None) -> Query:
    """Return a query for the rows that follow one, in the default order."""
    order, direction = _order_of(listing), sa.desc if listing.descending else sa.asc
    if after:
        last = [after[name] for name in order]
        query = query.where(following([*order.values()], last, listing.descending))
    query = query.order_by(*map(direction, order.values())).limit(limit)
    if len(listing.parts) < 2:
        return query.where(*listing.parts)
    columns = _from_each(listing.parts, query).c
    return sa.select(*columns).order_by(*(direction(columns[name]) for name in order)).limit(limit)


def _from_each(parts: Sequence[Condition], query: Query) -> sa.Subquery:
    return sa.union_all(*(query.where(part).subquery().select() for part in parts)).subquery()


async def _checked(
    store: Store, listing: Listing, query: Query, after: Values | None
) -> AsyncGenerator[list[Values]]:
    """Yield the rows that pass the checks, in batches. No connection is held while checking."""
    spent, next_pause = 0.0, _SLICE_SECONDS
    while True:
        batch = await select(store, _in_order(listing, query, after, _BATCH_ROWS))
        passed = []
        for row in batch:
            began, after = time.thread_time(), row._mapping
            if all(check.passes(after) for check in listing.checks):
                passed.append(after)
            spent += time.thread_time() - began
            if spent > MAX_CHECK_SECONDS:
                raise InvalidRequest(
                    f"The filters took over {MAX_CHECK_SECONDS} s. Use a simpler pattern, or "
                    "narrow the list by project, status or time."
                )
            if spent > next_pause:
                next_pause = spent + _SLICE_SECONDS
                await asyncio.sleep(0)
        yield passed
        if len(batch) < _BATCH_ROWS:
            return


async def _sorted(
    batches: AsyncGenerator[list[Values]],
    sort: Sequence[Sort],
    after: Values | None,
    limit: int | None,
) -> list[Values]:
    """Return the first rows after one in an order that no index has, keeping only those."""

    def rank(row: Values) -> list[Any]:
        return [rule.rank(row) for rule in sort]

    start, best = after and rank(after), list[tuple[list[Any], Values]]()
    async for batch in batches:
        ranked = ((rank(row), row) for row in batch)
        best += [each for each in ranked if not start or each[0] > start]
        best = sorted(best, key=lambda each: each[0])[:limit]
    return [row for _, row in best]


async def _how_many_fit(store: Store, listing: Listing, keys: Sequence[str]) -> int:
    """Return how many of these rows a page holds. The first always fits."""
    sizes = listing.rows.with_only_columns(listing.key, *map(byte_count, listing.large))
    total = 0
    for start in range(0, len(keys), _BATCH_ROWS):
        batch = keys[start : start + _BATCH_ROWS]
        rows = await select(store, sizes.where(listing.key.in_(batch)))
        size_of = {key: sum(filter(None, counts)) for key, *counts in rows}
        for count, key in enumerate(batch, start):
            total += size_of.get(key, 0)
            if total > MAX_PAGE_BYTES:
                return max(1, count)
    return len(keys)
