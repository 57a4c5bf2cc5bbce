"""Deleting old history for good, in batches between which a live cloud's writers get their turn."""

import asyncio
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ..objects.messages.servers import Status
from . import schema
from .queries.conditions import Condition
from .queries.paging import select
from .store import Store

BATCH_ROWS = 500
_BATCH_LOG_ROWS = 50  # a page of decisions is large
KEPT_HISTORY = 100  # of a server's actions, and of its migrations, for as long as it exists

_server, _action, _migration = schema.servers.c, schema.actions.c, schema.migrations.c
_OF_A_SERVER = (_action.server_uuid, _migration.server_uuid, schema.server_details.c.uuid)
_LOG_TIMES = (schema.decision_pages.c.latest_at, schema.shadow_calls.c.at)


class Purge:
    """One pass over all that ended before a time. It may be stopped, or run beside another."""

    def __init__(self, store: Store, before: float) -> None:
        self._store, self._before = store, before
        self.deleted: Counter[str] = Counter()
        """How many rows went, by table."""
        self.kept_servers = 0
        """How many deleted servers stay, as a host that is down may still have their guests."""

    async def run(self) -> None:
        await self._deleted_servers()
        await self._long_histories(_action.started_at, _action.open_for.is_(None))
        await self._long_histories(_migration.created_at, _is_settled(_migration.uuid))
        for time in _LOG_TIMES:
            old = sa.select(time.table.c.uuid).where(time < self._before).order_by(time)
            while rows := await select(self._store, old.limit(_BATCH_LOG_ROWS)):
                await self._delete([time.table.c.uuid], [row.uuid for row in rows])

    async def _deleted_servers(self) -> None:
        time, key = _server.updated_at, _server.uuid
        old = sa.select(key, time).where(_server.status == Status.DELETED, time < self._before)
        batch = old = old.where(_is_settled(key)).order_by(time, key).limit(BATCH_ROWS)
        while rows := await select(self._store, batch):
            uuids = {row.uuid for row in rows}
            kept = await self._known_to_down_hosts(uuids)
            self.kept_servers += len(kept)
            await self._delete([key, *_OF_A_SERVER], uuids - kept)
            last, at = rows[-1]
            batch = old.where(time >= at, (time > at) | (key > last))

    async def _known_to_down_hosts(self, uuids: Collection[str]) -> set[str]:
        """Return the servers that a host which is now down has worked on.

        When that host returns, it removes only those of its guests that the store still knows.
        """
        store, hosts = self._store, schema.hosts.c
        silent = await store.liveness.silent()
        every = await select(store, sa.select(hosts.uuid, hosts.name, hosts.forced_down))
        if not (down := {h.name for h in every if h.forced_down or h.uuid in silent}):
            return set()
        events = sa.select(_action.server_uuid, _action.events)
        moves = sa.select(_migration.server_uuid, _migration.source, _migration.destination)
        places: list[Sequence[Any]] = [
            *await select(store, events.where(_action.server_uuid.in_(uuids))),
            *(
                (uuid, ends)
                for uuid, *ends in await select(
                    store, moves.where(_migration.server_uuid.in_(uuids))
                )
            ),
        ]
        return {uuid for uuid, each in places if any(at and at.host in down for at in each)}

    async def _long_histories(self, began: sa.Column[float], has_ended: Condition) -> None:
        """Delete the old actions, or migrations, that a server has beyond its latest ones."""
        row = began.table.c
        long = sa.select(row.server_uuid).group_by(row.server_uuid)
        for (server,) in await select(self._store, long.having(sa.func.count() > KEPT_HISTORY)):
            own = row.server_uuid == server
            oldest_kept = (
                sa.select(began).where(own).order_by(began.desc()).offset(KEPT_HISTORY - 1)
            )
            old = sa.select(row.uuid).where(
                own,
                began < oldest_kept.limit(1).correlate(None).scalar_subquery(),
                row.updated_at < self._before,
                has_ended,
            )
            while rows := await select(self._store, old.limit(BATCH_ROWS)):
                await self._delete([row.uuid], [each.uuid for each in rows])

    async def _delete(self, columns: Sequence[sa.Column[str]], keys: Collection[str]) -> None:
        """Delete rows in one transaction, and then leave the database alone for as long."""

        async def statements(connection: AsyncConnection) -> Mapping[str, int]:
            return {
                column.table.name: (
                    await connection.execute(column.table.delete().where(column.in_(keys)))
                ).rowcount
                for column in columns
            }

        if keys:
            loop = asyncio.get_running_loop()
            began = loop.time()
            self.deleted.update(await self._store.write_sql(statements))
            await asyncio.sleep(loop.time() - began)


def _is_settled(uuid: sa.Column[str]) -> Condition:
    """Match the servers, or migrations, that have neither a claim nor an operation."""
    operations = schema.operations.c
    named_by = (schema.consumers.c.uuid, operations.uuid, operations.server_uuid)
    return sa.and_(*(~sa.exists().where(column == uuid) for column in named_by))
