"""The readers of Nova's databases. Each database has its own, so one that hangs delays no other."""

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
from ...store.catalog.items import FlavorRecord
from ...store.engine.database import READ_SECONDS, Database, cause_of
from ..state import NovaState
from . import source, tables
from .flavors import read_flavors
from .heartbeats import HeartbeatTracker
from .images import add_images
from .nodes import compute_nodes
from .source import NoSchema, Schema, UnknownSchema
from .table_poller import Found, TablePoller

LOG = logging.getLogger(__name__)
# A row is stamped before its commit, and by another machine's clock, so each poll looks back this
# far. A row that shows up later still is found by the next sweep.
_OVERLAP = timedelta(seconds=10)


class DatabaseReader(abc.ABC):
    """Polls the tables of one database, and applies their changes to a ``NovaState``.

    A sweep compares every row, and the polls between sweeps only recent ones. Times are from
    ``time.monotonic``.
    """

    def __init__(
        self, settings: Settings, name: str, schema: Schema, pollers: Sequence[TablePoller[Any]]
    ) -> None:
        self.name = name
        self.read_at: float | None = None  # when the latest read that succeeded began
        self.started_at = time.monotonic()
        self._due_since = self.started_at  # since when an answer has been due
        self._is_answering = False
        self._settings, self._schema, self._pollers = settings, schema, pollers
        self._since: datetime | None = None
        self._next_sweep = 0.0
        self._problem: str | None = None

    @property
    def is_unreachable(self) -> bool:
        """Whether the database has failed, or been silent, for longer than ``max_lag``.

        A read that is merely long, as the first of a large cell is, does not count.
        """
        is_overdue = time.monotonic() - self._due_since > self._settings.bridge.max_lag
        return is_overdue and (self._problem is not None or not self._is_answering)

    async def follow(self, after_read: Callable[[], None]) -> None:
        """Poll until cancelled, calling ``after_read`` after each try. An unknown schema raises."""
        options = self._settings.bridge
        try:
            while True:
                await self._try_to_read()
                after_read()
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

        async def poll(snapshot: AsyncConnection) -> tuple[datetime, list[Found[Any]]]:
            if since is None:
                shapes = [poller.table for poller in self._pollers]
                await self._schema.check(snapshot, shapes, options.accepted_revisions)
            # A clock that runs ahead would skip changes, so the earlier of the two is taken.
            theirs = await snapshot.scalar(sa.text("SELECT UTC_TIMESTAMP()"))
            now = min(theirs, datetime.now(UTC).replace(tzinfo=None, microsecond=0))
            self._is_answering = True
            found = [await poller.poll(snapshot, since) for poller in self._pollers]
            await self._poll_extra(snapshot, now, found)
            return now, found

        try:
            async with asyncio.timeout(READ_SECONDS if since else None):
                now, found = await database.snapshot(poll)
        except (UnknownSchema, NoSchema) as error:
            fatal = self._schema is source.API or isinstance(error, UnknownSchema)
            message = f"The database {database.address.shown} {error}"
            raise (UnknownSchema if fatal else Unavailable)(message) from None
        self._apply([c for w, f in zip(self._pollers, found, strict=True) for c in w.apply(f)])
        self.read_at, self._since = began, now - _OVERLAP
        self._due_since = time.monotonic() + options.poll_interval
        if since is None:
            self._next_sweep = time.monotonic() + options.sweep_interval

    @abc.abstractmethod
    async def _database(self) -> Database: ...

    @abc.abstractmethod
    async def _close(self) -> None: ...

    async def _poll_extra(  # noqa: B027
        self, snapshot: AsyncConnection, now: datetime, found: Sequence[Found[Any]]
    ) -> None:
        """Read what no table poller does, from the same snapshot."""

    @abc.abstractmethod
    def _apply(self, changes: Sequence[tuple[Any, Any]]) -> None:
        """Apply the changes of a read that succeeded to the state."""


class ApiReader(DatabaseReader):
    """Reads the cell mappings, the aggregates and the flavors from Nova's API database."""

    def __init__(self, settings: Settings, state: NovaState) -> None:
        self._state, self._api = state, source.api_database(settings)
        pollers = [TablePoller(table) for table in tables.OF_API]
        self.mappings, *self._aggregates = pollers
        self.flavors: list[FlavorRecord] | None = None  # of the latest sweep, until they are stored
        super().__init__(settings, "the API database", source.API, pollers)

    async def _database(self) -> Database:
        return self._api

    async def _close(self) -> None:
        await self._api.close()

    async def _poll_extra(
        self, snapshot: AsyncConnection, now: datetime, found: Sequence[Found[Any]]
    ) -> None:
        if time.monotonic() >= self._next_sweep:
            self.flavors = await read_flavors(snapshot)

    def _apply(self, changes: Sequence[tuple[Any, Any]]) -> None:
        if changes:
            self._state.set_aggregates(*self._aggregates)


class CellReader(DatabaseReader):
    """Reads the services, compute nodes, instances and migrations of one cell."""

    def __init__(
        self, settings: Settings, state: NovaState, mapping: tables.CellMappingRow
    ) -> None:
        self.mapping, self.heartbeats = mapping, HeartbeatTracker(settings)
        self._state = state
        self._open: tuple[str, Database] | None = None
        self._beats: Sequence[Any] | None = None
        pollers = [TablePoller(table) for table in (*tables.OF_CELL, compute_nodes(settings))]
        super().__init__(settings, f"the cell {mapping.name!r}", source.CELL, pollers)

    def withdraw(self) -> None:
        """Remove the cell's rows from the state."""
        for poller in self._pollers:
            for record in poller:
                self._state.replace_row(self.mapping.uuid, record, None)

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

    async def _poll_extra(
        self, snapshot: AsyncConnection, now: datetime, found: Sequence[Found[Any]]
    ) -> None:
        services, instances, *_ = found
        if self._settings.filter_scheduler.image_props_weight_multiplier:
            await add_images(snapshot, instances)
        # A new service's liveness is read before it is mirrored.
        due = services or self.heartbeats.is_due(time.monotonic())
        self._beats = await self.heartbeats.poll(snapshot, now) if due else None

    def _apply(self, changes: Sequence[tuple[Any, Any]]) -> None:
        for old, new in changes:
            self._state.replace_row(self.mapping.uuid, old, new)
        if self._beats is not None:
            self.heartbeats.apply(self._beats, time.monotonic())
            self._state.set_silent(self.mapping.uuid, self.heartbeats.silent)
