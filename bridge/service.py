"""The bridge: a reader for each of Nova's databases, and one task that writes what they find."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable

from ..concurrency import task_group
from ..objects.errors import Unavailable
from ..providers.host import Cell
from ..settings import Settings
from ..store import Store
from ..store.catalog.mirrored_flavors import replace_flavors
from .nova_db.readers import ApiReader, CellReader, DatabaseReader
from .state import NovaState
from .sync import CellStatus, Mirror

LOG = logging.getLogger(__name__)
_REPORT_SECONDS = 60


class Bridge:
    """Keeps the store in step with Nova's API database and every cell's database."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        tasks: asyncio.TaskGroup,
        may_write: Callable[[], bool],
    ) -> None:
        self._store, self._may_write = store, may_write
        self._settings, self._options, self._tasks = settings, settings.bridge, tasks
        self._state = NovaState()
        self._api = ApiReader(settings, self._state)
        self._cells: dict[str, CellReader] = {}
        self._following: dict[DatabaseReader, asyncio.Task[None]] = {}
        self._mirror = Mirror(store, self._state, self._options.sweep_interval)
        self._has_read = asyncio.Event()
        self._mirrored: dict[DatabaseReader, float] = {}  # when the read that the store shows began
        self._reported = (False, 0.0)  # whether it was behind, and when
        self.caught_up = asyncio.Event()
        """Set once each database has been mirrored, or is known to be unreachable."""

    @property
    def summary(self) -> str:
        """The numbers of mirrored cells and hosts, as text."""
        stored = self._mirror.stored
        return f"{len(stored.cells)} cells, {len(stored.hosts)} hosts"

    def lags(self) -> dict[str, float]:
        """Return the age in seconds of what the store shows: for ``api``, and by cell UUID."""
        now, readers = time.monotonic(), {"api": self._api, **self._cells}
        return {key: now - self._mirrored.get(r, r.started_at) for key, r in readers.items()}

    def worst_lag(self) -> float:
        """Return the age in seconds of the oldest copy in the store."""
        return max(self.lags().values())

    def is_current(self) -> bool:
        """Return whether every database's lag is within ``[bridge] max_lag``."""
        return self.worst_lag() <= self._options.max_lag

    async def run(self) -> None:
        """Start the readers, and write what they find to the store, until cancelled."""
        self._follow(self._api)
        try:
            while True:
                with contextlib.suppress(TimeoutError):  # lag grows while nothing answers
                    async with asyncio.timeout(self._options.poll_interval):
                        await self._has_read.wait()
                self._has_read.clear()
                if self._api.read_at is not None and self._may_write():
                    with contextlib.suppress(Unavailable):  # the store has logged why
                        await self._write()
                if self.caught_up.is_set():
                    self._report()
        finally:
            for task in self._following.values():
                if not task.cancelling():  # a second cancel would interrupt its clean-up
                    task.cancel()

    async def _write(self) -> None:
        reads = {r: r.read_at for r in self._following if r.read_at is not None}
        await self._mirror.sync(self._cell_status)
        flavors, self._api.flavors = self._api.flavors, None
        if flavors is not None:  # if this fails, the next sweep reads them again
            await replace_flavors(self._store, flavors)
        self._mirrored, stored = reads, self._mirror.stored.cells
        awaited = {uuid: reader for uuid, reader in self._cells.items() if reader not in reads}
        if all(r.is_unreachable and stored[uuid].unreachable for uuid, r in awaited.items()):
            self.caught_up.set()

    def _cell_status(self) -> CellStatus:
        self._keep_a_reader_for_each_cell()
        readers, before = self._cells, self._mirror.stored.cells
        unread = frozenset(uuid for uuid, reader in readers.items() if reader.read_at is None)
        cells = {}
        for uuid, reader in readers.items():
            was = uuid in before and before[uuid].unreachable
            unreachable = reader.is_unreachable or (was and uuid in unread)
            if unreachable and not was:
                LOG.warning("No server goes to %s until its database answers.", reader.name)
            cells[uuid] = Cell(uuid, reader.mapping.name, reader.mapping.disabled, unreachable)
        silent = {uuid: reader.heartbeats.silent for uuid, reader in readers.items()}
        unconfirmed = {
            uuid for reader in readers.values() for uuid in reader.heartbeats.unconfirmed
        }
        return CellStatus(cells, unread, silent, unconfirmed)

    def _keep_a_reader_for_each_cell(self) -> None:
        mappings = {mapping.uuid: mapping for mapping in self._api.mappings}
        for uuid in self._cells.keys() - mappings.keys():
            reader = self._cells.pop(uuid)
            self._following.pop(reader).cancel()
            reader.withdraw()
        for uuid, mapping in mappings.items():
            if uuid not in self._cells:
                self._cells[uuid] = CellReader(self._settings, self._state, mapping)
                self._follow(self._cells[uuid])
            self._cells[uuid].mapping = mapping

    def _follow(self, reader: DatabaseReader) -> None:
        self._following[reader] = self._tasks.create_task(reader.follow(self._has_read.set))

    def _report(self) -> None:
        now, behind = time.monotonic(), not self.is_current()
        was_behind, reported_at = self._reported
        if behind != was_behind or now >= reported_at + _REPORT_SECONDS:
            key, lag = max(self.lags().items(), key=lambda item: item[1])
            name = self._cells.get(key, self._api).name
            level = logging.WARNING if behind else logging.INFO
            LOG.log(level, "The store is at most %.1f s behind Nova, for %s.", lag, name)
            self._reported = behind, now


@contextlib.asynccontextmanager
async def serve_bridge(
    settings: Settings, store: Store, may_write: Callable[[], bool] = lambda: True
) -> AsyncIterator[Bridge]:
    """Run a bridge in the background. A fault that stops it is raised from the block.

    The block starts at once. Wait for ``caught_up`` before relying on the store. Nothing is
    written while ``may_write`` says no.
    """
    async with task_group() as tasks:
        bridge = Bridge(settings, store, tasks, may_write)
        running = tasks.create_task(bridge.run())
        yield bridge
        running.cancel()
