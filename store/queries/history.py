"""Listing migrations and instance actions, newest first."""

from dataclasses import dataclass

import sqlalchemy as sa

from ...objects.messages.servers import MoveKind
from .. import schema
from ..records import Action, Migration
from ..store import Store
from .conditions import ANY_TIME, TimeRange, equal, has_member, within
from .listing import Listing, Page, changed_within, read_page
from .paging import Window


@dataclass(frozen=True, slots=True)
class MigrationFilter:
    """Which migrations to list. A field that is None matches every migration."""

    server_uuid: str | None = None
    status: str | None = None
    kind: MoveKind | None = None
    user_id: str | None = None
    project_id: str | None = None
    host: str | None = None  # the source or the destination
    source_host: str | None = None  # as in Nova, ``host`` overrules it
    updated: TimeRange = ANY_TIME


@dataclass(frozen=True, slots=True)
class ActionFilter:
    """Which of one server's actions to list."""

    server_uuid: str
    request_id: str | None = None
    updated: TimeRange = ANY_TIME


async def list_migrations(store: Store, wanted: MigrationFilter, window: Window) -> Page[Migration]:
    """Return a page of migrations. The window's marker is a migration's UUID."""
    columns = schema.migrations.c
    where = equal(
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
    elif wanted.source_host is not None:
        where.append(has_member(columns.source, "host", wanted.source_host))
    listing = Listing(
        schema.migrations.select(),
        columns.uuid,
        [columns.created_at],
        descending=True,
        where=where,
        parts=await changed_within(
            store, columns.uuid, columns.updated_at, wanted.updated, [sa.true()]
        ),
        large=(columns.old_flavor, columns.new_flavor),
    )
    return await read_page(store, listing, window, Migration)


async def list_actions(store: Store, wanted: ActionFilter, window: Window) -> Page[Action]:
    """Return a page of a server's actions. The window's marker is a request id."""
    columns = schema.actions.c
    where = within(columns.updated_at, wanted.updated)
    listing = Listing(
        schema.actions.select(),
        columns.uuid,
        [columns.started_at],
        descending=True,
        scope=[columns.server_uuid == wanted.server_uuid],
        where=where + equal((columns.request_id, wanted.request_id)),
        marker=columns.request_id,
    )
    return await read_page(store, listing, window, Action)
