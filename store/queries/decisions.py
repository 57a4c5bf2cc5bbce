"""Storing and reading the schedulers' decision log.

Decisions are stored many to a row, in pages, as a row for each would slow scheduling.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from .. import schema
from ..engine.sql import upsert
from ..schema import decision_pages as pages
from ..store import Store
from . import paging


@dataclass(frozen=True)
class DecisionPage:
    """A batch of one scheduler's decisions, stored as one row."""

    uuid: str
    latest_at: float
    size: int
    scheduler: str
    servers: str  # the UUIDs of the servers that the decisions are about, as JSON
    entries: str  # JSON


async def write(store: Store, written: Sequence[DecisionPage]) -> None:
    """Store pages, replacing any that were written before.

    This takes no revision of the feed, as scheduling never reads the pages.
    """
    rows = [vars(page) for page in written]
    await store.database.write(lambda connection: upsert(connection, pages, rows))


async def latest(
    store: Store, server_uuid: str | None, skip: int, limit: int, refused: bool = False
) -> list[DecisionPage]:
    """Return pages, newest first: all, or those that mention one server or hold a refusal."""
    query = pages.select().order_by(pages.c.latest_at.desc()).offset(skip).limit(limit)
    if server_uuid:
        query = query.where(pages.c.servers.contains(server_uuid, autoescape=True))
    if refused:
        query = query.where(pages.c.entries.contains('"refusal":"'))
    return [DecisionPage(*row) for row in await paging.select(store, query)]


async def trim(store: Store, max_bytes: int) -> None:
    """Delete the oldest pages, until the rest add up to no more than ``max_bytes``."""
    so_far = sa.func.sum(pages.c.size).over(order_by=pages.c.latest_at.desc())
    sums = sa.select(pages.c.latest_at, so_far.label("so_far")).subquery()
    newest_to_go = sa.select(sa.func.max(sums.c.latest_at)).where(sums.c.so_far > max_bytes)
    [(cut,)] = await paging.select(store, newest_to_go)
    if cut is not None:
        old = pages.delete().where(pages.c.latest_at <= cut)
        await store.database.write(lambda connection: connection.execute(old))


async def server_names(store: Store, uuids: Collection[str]) -> dict[str, str]:
    """Return the name of each of these servers that exists, by its UUID."""
    servers, listed, names = schema.servers.c, list(uuids), {}
    for start in range(0, len(listed), 10_000):
        among = servers.uuid.in_(listed[start : start + 10_000])
        rows = await paging.select(store, sa.select(servers.uuid, servers.name).where(among))
        names.update({row.uuid: row.name for row in rows})
    return names
