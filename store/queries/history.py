"""Listing migrations and instance actions, newest first."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import InvalidRequest
from ...objects.messages.servers import MoveKind
from .. import schema
from ..records import Action, Migration
from ..store import Store
from .conditions import ANY_TIME, Condition, TimeRange, equal, has_member, within
from .paging import Window

R = TypeVar("R")


@dataclass(frozen=True, slots=True)
class MigrationFilter:
    """Which migrations to list. A field that is None matches every migration."""

    server_uuid: str | None = None
    status: str | None = None
    kind: MoveKind | None = None
    user_id: str | None = None
    project_id: str | None = None
    host: str | None = None  # the source or the destination
    source_host: str | None = None
    updated: TimeRange = ANY_TIME


@dataclass(frozen=True, slots=True)
class ActionFilter:
    """Which of one server's actions to list."""

    server_uuid: str
    request_id: str | None = None
    updated: TimeRange = ANY_TIME


async def list_migrations(store: Store, wanted: MigrationFilter, window: Window) -> list[Migration]:
    """Return a page of migrations. The window's marker is a migration's UUID."""
    columns = schema.migrations.c
    where = within(columns.updated_at, wanted.updated) + equal(
        (columns.server_uuid, wanted.server_uuid),
        (columns.status, wanted.status),
        (columns.kind, wanted.kind),
        (columns.user_id, wanted.user_id),
        (columns.project_id, wanted.project_id),
    )
    if (host := wanted.host) is not None:
        where.append(
            has_member(columns.source, "host", host) | has_member(columns.destination, "host", host)
        )
    if wanted.source_host is not None:
        where.append(has_member(columns.source, "host", wanted.source_host))
    return await _page(store, Migration, columns.created_at, columns.uuid, where, window)


async def list_actions(store: Store, wanted: ActionFilter, window: Window) -> list[Action]:
    """Return a page of a server's actions. The window's marker is a request id."""
    columns = schema.actions.c
    own = columns.server_uuid == wanted.server_uuid
    where = within(columns.updated_at, wanted.updated)
    where += equal((columns.request_id, wanted.request_id))
    return await _page(store, Action, columns.started_at, columns.request_id, where, window, own)


async def _page(
    store: Store,
    record: Callable[..., R],
    time: sa.Column[Any],
    key: sa.Column[Any],
    where: Sequence[Condition],
    window: Window,
    *scope: Condition,
) -> list[R]:
    """Return a page of records, newest first. The marker is looked up only within ``scope``."""

    async def read(connection: AsyncConnection) -> list[R]:
        query = time.table.select().where(*scope, *where).order_by(time.desc(), key.desc())
        if marker := window.marker:
            at = await connection.scalar(sa.select(sa.func.min(time)).where(*scope, key == marker))
            if at is None:
                raise InvalidRequest(f"The marker {marker[:255]} was not found.")
            query = query.where(sa.or_(time < at, sa.and_(time == at, key < marker)))
        return [record(*row) for row in await connection.execute(query.limit(window.limit))]

    return await store.database.read(read)
