"""Running a SELECT, and naming one page of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from ..store import Store
from .attributes import Sort

Query = sa.Select[*tuple[Any, ...]]


@dataclass(frozen=True, slots=True)
class Window:
    """One page of a list: up to ``limit`` rows, after the one whose key is ``marker``."""

    limit: int | None = None
    marker: str | None = None
    offset: int = 0  # rows to skip, if there is no marker
    sort: Sequence[Sort] = ()  # in place of the list's own order


async def select(store: Store, query: Query) -> Sequence[Any]:
    """Run a query, and return all of its rows."""
    return (await store.database.read(lambda connection: connection.execute(query))).all()
