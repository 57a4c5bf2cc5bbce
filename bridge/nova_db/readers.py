"""Each of Nova's databases has a reader of its own, so that one that hangs delays no other."""

import abc
import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import Unavailable
from ...settings import Settings, SettingsError
from ...store.engine.database import READ_SECONDS, Database, cause_of
from ..state import NovaState
from . import source, tables
from .heartbeats import HeartbeatTracker
from .nodes import compute_nodes
from .source import NoSchema, Schema, UnknownSchema
from .table_poller import Found, TablePoller

LOG = logging.getLogger(__name__)
# A row is stamped before its commit, and by another machine. A sweep finds what is later than this.
_OVERLAP = timedelta(seconds=10)


class DatabaseReader(abc.ABC):
    """Times are ``time.monotonic``."""

    def __init__(
        self, settings: Settings, name: str, schema: Schema, watches: Sequence[TablePoller[Any]]
    ) -> None:
        self.name = name
        self.read_at: float | None = None  # when the latest read that succeeded began
        self.started_at = time.monotonic()
        self._owed_since = self.started_at  # since when an answer has been due
        self._is_answering = False
        self._settings, self._schema, self._watches = settings, schema, watches
        self._since: datetime | None = None
        self._next_sweep = 0.0
        self._problem: str | None = None

    @property
    def is_unreachable(self) -> bool:
        """A read that is merely long, as the first of a large cell is, does not count."""
        is_overdue = time.monotonic() - self._owed_since > self._settings.bridge.max_lag
        return is_overdue and (self._problem is not None or not self._is_answering)

    async def follow(self, heard: Callable[[], None]) -> None:
        """Read for ever. Only a schema that is not known ends it."""
        options = self._settings.bridge
        try:
            while True:
                await self._try_to_read()
                heard()
                await asyncio.sleep(options.poll_interval)
        finally:
            await self._close()

    async def _try_to_read(self) -> None:
        problem, self._is_answering = None, False
        try:
            await self._read(await self._database())
        except (Unavailable, SettingsError, sa.exc.DBAPIError, TimeoutError) as error:
            self._next_sweep = 0.0  # it may come back restored, or migrated
            problem = "It does not answer" if isinstance(error, TimeoutError) else cause_of(error)
        if problem and problem != self._problem:
            LOG.warning("Cannot read %s. %s. What is mirrored stays.", self.name, problem)
        elif self._problem and not problem:
            LOG.info("Reading %s again.", self.name)
        self._problem = problem

    async def _read(self, database: Database) -> None:
        options = self._settings.bridge
        began = time.monotonic()
        since = None if began >= self._next_sweep else self._since

        async def look(snapshot: AsyncConnection) -> tuple[datetime, list[Found[Any]]]:
            if since is None:
                shapes = [watch.table for watch in self._watches]
                await self._schema.check(snapshot, shapes, options.accepted_revisions)
            # A clock that runs ahead would skip changes, so the earlier of the two is taken.
            theirs = await snapshot.scalar(sa.text("SELECT UTC_TIMESTAMP()"))
            now = min(theirs, datetime.now(UTC).replace(tzinfo=None, microsecond=0))
            self._is_answering = True
            found = [await watch.look(snapshot, since) for watch in self._watches]
            await self._look_further(snapshot, now, found)
            return now, found

        try:
            async with asyncio.timeout(READ_SECONDS if since else None):
                now, found = await database.snapshot(look)
        except (UnknownSchema, NoSchema) as error:
            fatal = self._schema is source.API or isinstance(error, UnknownSchema)
            message = f"The database {database.address.shown} {error}"
            raise (UnknownSchema if fatal else Unavailable)(message) from None
        self._take([c for w, f in zip(self._watches, found, strict=True) for c in w.take(f)])
        self.read_at, self._since = began, now - _OVERLAP
        self._owed_since = time.monotonic() + options.poll_interval
        if since is None:
            self._next_sweep = time.monotonic() + options.sweep_interval

    @abc.abstractmethod
    async def _database(self) -> Database: ...

    @abc.abstractmethod
    async def _close(self) -> None: ...

    async def _look_further(  # noqa: B027
        self, snapshot: AsyncConnection, now: datetime, found: Sequence[Found[Any]]
    ) -> None:
        """Read what no watch does, from the same snapshot."""

    @abc.abstractmethod
    def _take(self, changes: Sequence[tuple[Any, Any]]) -> None:
        """Put the changes of a read that succeeded into the picture."""


class ApiReader(DatabaseReader):
    def __init__(self, settings: Settings, state: NovaState) -> None:
        self._picture, self._api = state, source.api_database(settings)
        watches = [TablePoller(table) for table in tables.OF_API]
        self.mappings, *self._aggregates = watches
        super().__init__(settings, "the API database", source.API, watches)

    async def _database(self) -> Database:
        return self._api

    async def _close(self) -> None:
        await self._api.close()

    def _take(self, changes: Sequence[tuple[Any, Any]]) -> None:
        if changes:
            self._picture.set_aggregates(*self._aggregates)


class CellReader(DatabaseReader):
    def __init__(
        self, settings: Settings, state: NovaState, mapping: tables.CellMappingRow
    ) -> None:
        self.mapping, self.pulse = mapping, HeartbeatTracker(settings)
        self._picture = state
        self._open: tuple[str, Database] | None = None
        self._beats: Sequence[Any] | None = None
        watches = [TablePoller(table) for table in (*tables.OF_CELL, compute_nodes(settings))]
        super().__init__(settings, f"the cell {mapping.name!r}", source.CELL, watches)

    def withdraw(self) -> None:
        """Take the cell's rows out of the picture."""
        for watch in self._watches:
            for record in watch:
                self._picture.swap(self.mapping.uuid, record, None)

    async def _database(self) -> Database:
        if self._open is None or self._open[0] != self.mapping.url:
            await self._close()
            name, url = self.mapping.name, self.mapping.url
            self._open = url, source.cell_database(self._settings, name, url)
            self._next_sweep = 0.0
        return self._open[1]

    async def _close(self) -> None:
        if closing := self._open:
            self._open = None
            await closing[1].close()

    async def _look_further(
        self, snapshot: AsyncConnection, now: datetime, found: Sequence[Found[Any]]
    ) -> None:
        services, *_ = found  # a new one is judged before it is mirrored
        due = services or self.pulse.is_due(time.monotonic())
        self._beats = await self.pulse.look(snapshot, now) if due else None

    def _take(self, changes: Sequence[tuple[Any, Any]]) -> None:
        for old, new in changes:
            self._picture.swap(self.mapping.uuid, old, new)
        if self._beats is not None:
            self.pulse.take(self._beats, time.monotonic())
            self._picture.set_silent(self.mapping.uuid, self.pulse.silent)
