"""Running a SELECT, whole or one page at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import InvalidRequest
from ..store import Store
from .conditions import Condition

Query = sa.Select[*tuple[Any, ...]]


@dataclass(frozen=True, slots=True)
class Window:
    """One page of a list: up to ``limit`` rows, after the one whose key is ``marker``."""

    limit: int | None = None
    marker: str | None = None
    offset: int = 0  # rows to skip, if there is no marker


async def select(store: Store, query: Query) -> Sequence[Any]:
    """Run a query, and return all of its rows."""
    return (await store.database.read(lambda connection: connection.execute(query))).all()


async def paged(
    connection: AsyncConnection,
    query: Query,
    table: sa.Table,
    window: Window,
    order: sa.Column[Any] | None = None,
    descending: bool = False,
    scope: Sequence[Condition] = (),
) -> Query:
    """Return a query ordered and limited to a window, or refuse a marker that does not exist.

    The table's first column is the key. It breaks ties in ``order``, and is the default order.
    A marker outside ``scope`` is refused in the same way, so it reveals no row that is hidden.
    """
    key = table.columns[0]
    order = key if order is None else order
    if window.marker is not None:
        at = await connection.scalar(sa.select(order).where(key == window.marker, *scope))
        if at is None:
            raise InvalidRequest(f"The marker {window.marker[:255]} was not found.")
        beyond = order < at if descending else order > at
        query = query.where(sa.or_(beyond, sa.and_(order == at, key > window.marker)))
    elif window.offset:
        query = query.offset(window.offset)
    return query.order_by(order.desc() if descending else order, key).limit(window.limit)
