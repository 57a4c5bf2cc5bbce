"""Pages of migrations and of actions, newest first."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import InvalidRequest
from .. import schema
from ..records import Action, Migration
from ..store import Store
from .paging import Condition, Window

R = TypeVar("R")


async def list_migrations(
    store: Store, where: Sequence[Condition], window: Window
) -> list[Migration]:
    columns = schema.migrations.c
    return await _page(store, Migration, columns.created_at, columns.uuid, where, window)


async def list_actions(
    store: Store, server_uuid: str, where: Sequence[Condition], window: Window
) -> list[Action]:
    """A marker is a request id."""
    columns = schema.actions.c
    own = columns.server_uuid == server_uuid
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
    async def read(connection: AsyncConnection) -> list[R]:
        query = time.table.select().where(*scope, *where).order_by(time.desc(), key.desc())
        if marker := window.marker:
            at = await connection.scalar(sa.select(sa.func.min(time)).where(*scope, key == marker))
            if at is None:
                raise InvalidRequest(f"The marker {marker[:255]} was not found.")
            query = query.where(sa.or_(time < at, sa.and_(time == at, key < marker)))
        return [record(*row) for row in await connection.execute(query.limit(window.limit))]

    return await store.database.read(read)
