"""Making the store equal to Nova's state, by writing only what differs."""

import itertools
import logging
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..providers.host import AggregateInfo, Cell
from ..store import Store
from ..store.inventory.mirror import Kind, Mirrored, WriteMirrored, read_mirrored, unlinked_roots
from .state import NovaState, Touched

LOG = logging.getLogger(__name__)
_MAX_RECORDS = 500  # in one transaction, as claims wait behind it


@dataclass(frozen=True)
class CellStatus:
    """Which cells exist and have been read, and which of their hosts are silent, at one moment."""

    cells: Mapping[str, Cell]
    unread: frozenset[str]  # cells not read since the start, whose records are left alone
    silent: Mapping[str, set[str]]  # host UUIDs, by cell
    unconfirmed: set[str]  # silent hosts that have had no time to report


class Mirror:
    """Remembers what the store holds, and writes to it what differs in Nova's state."""

    def __init__(self, store: Store, state: NovaState, sweep_interval: float) -> None:
        self._store, self._state, self._sweep_interval = store, state, sweep_interval
        self.stored = Mirrored()
        self._down: frozenset[str] = frozenset()
        self._unread: frozenset[str] = frozenset()
        self._next_sweep = 0.0

    async def sync(self, cell_status: Callable[[], CellStatus]) -> None:
        """Write Nova's state as it is at the moment when ``cell_status`` is called."""
        whole, due = time.monotonic() >= self._next_sweep, self._next_sweep
        self._next_sweep = 0.0  # after a failure, it is not known what was written
        if whole:
            self.stored = await read_mirrored(self._store)
            self._down = await self._store.liveness.silent()
            due = time.monotonic() + self._sweep_interval
        unlinked = await unlinked_roots(self._store)

        # Nothing is awaited here, so that the readers cannot change the state halfway.
        status = cell_status()
        whole |= status.unread != self._unread or status.cells.keys() != self.stored.cells.keys()
        steps = self._differences(status, self._touched(whole), unlinked)
        down = self._down_hosts(status)

        # Hosts are marked down before they are written, so that no dead host shows as up.
        await self._record_down(self._down | down)
        for kind, records in steps:
            await self._write(kind, records)
        await self._record_down(down)
        self._unread, self._next_sweep = status.unread, due

    def _touched(self, whole: bool) -> Touched:
        touched, self._state.touched = self._state.touched, Touched()
        if whole:
            stored, touched = self.stored, self._state.everything()
            touched.hosts.update(stored.hosts)
            touched.nodes.update(stored.links, stored.topologies, stored.details)
            touched.instances.update(stored.locations)
        return touched

    def _differences(
        self, status: CellStatus, touched: Touched, unlinked: set[str]
    ) -> list[tuple[Kind, dict[str, Any]]]:
        """Return the writes in an order in which no record refers to one that is not there."""
        stored, state, unread = self.stored, self._state, status.unread

        def is_known_host(uuid: str) -> bool:
            return uuid not in stored.hosts or stored.hosts[uuid].cell_uuid not in unread

        def is_known_node(uuid: str) -> bool:
            link = stored.links.get(uuid)
            return is_known_host(link.host_uuid) if link else not unread

        def is_known_instance(uuid: str) -> bool:
            return stored.locations[uuid].cell_uuid not in unread

        for uuid in unlinked:  # it may have been deleted and made again
            stored.links.pop(uuid, None)
        linkable = unlinked | (touched.nodes & stored.links.keys())
        cells = _differing(stored.cells, status.cells.get, {*status.cells, *stored.cells})
        every = {*state.aggregates, *stored.aggregates}
        aggregates = _differing(stored.aggregates, state.aggregates.get, every)
        hosts = _differing(stored.hosts, state.host, touched.hosts, is_known_host)
        topologies = _differing(stored.topologies, state.topology, touched.nodes, is_known_node)
        details = _differing(stored.details, state.details, touched.nodes, is_known_node)
        links = _differing(stored.links, state.link, linkable, is_known_node)
        locations = _differing(
            stored.locations, state.location, touched.instances, is_known_instance
        )
        return [
            ("cells", _kept(cells)),
            ("aggregates", _freeing_names(stored.aggregates, aggregates)),
            ("aggregates", _kept(aggregates)),
            ("hosts", _kept(hosts)),
            ("topologies", topologies),
            ("details", details),
            ("links", links),
            ("locations", locations),
            ("hosts", _removed(hosts)),
            ("aggregates", _removed(aggregates)),
            ("cells", _removed(cells)),
        ]

    def _down_hosts(self, status: CellStatus) -> frozenset[str]:
        """Return the hosts that are down. A host that cannot be judged yet stays as it was."""
        hosts, cell_of = self.stored.hosts, self._state.cell_of
        silent = {u for cell, uuids in status.silent.items() for u in uuids if cell_of(u) == cell}
        excused = {uuid for uuid in status.unconfirmed if uuid in hosts} - self._down
        unheard = {u for u in self._down if u in hosts and hosts[u].cell_uuid in status.unread}
        return frozenset(silent - excused | {uuid for uuid in unheard if not cell_of(uuid)})

    async def _record_down(self, down: frozenset[str]) -> None:
        if down != self._down:
            await self._store.liveness.record_from_nova(
                up=self._down - down, down=down - self._down
            )
            if newly_down := len(down - self._down):
                LOG.info("Hosts that have stopped reporting to Nova: %d more.", newly_down)
            self._down = down

    async def _write(self, kind: Kind, records: Mapping[str, Any]) -> None:
        held, waiting = getattr(self.stored, kind), iter(records.items())
        while batch := dict(itertools.islice(waiting, _MAX_RECORDS)):
            await self._store.write(WriteMirrored(kind, batch))
            held.update(batch)
            for uuid in _removed(batch):
                del held[uuid]


def _differing(
    stored: Mapping[str, Any],
    wanted: Callable[[str], Any],
    uuids: Iterable[str],
    may_remove: Callable[[str], bool] = lambda uuid: True,
) -> dict[str, Any]:
    return {
        uuid: record
        for uuid in uuids
        if (record := wanted(uuid)) != stored.get(uuid) and (record is not None or may_remove(uuid))
    }


def _kept(records: Mapping[str, Any]) -> dict[str, Any]:
    return {uuid: record for uuid, record in records.items() if record is not None}


def _removed(records: Mapping[str, Any]) -> dict[str, None]:
    return {uuid: None for uuid, record in records.items() if record is None}


def _freeing_names(
    stored: Mapping[str, AggregateInfo], changes: Mapping[str, AggregateInfo | None]
) -> dict[str, AggregateInfo]:
    """Rename to its UUID each aggregate whose name another is to take, as names are unique."""
    takers = {aggregate.name: uuid for uuid, aggregate in changes.items() if aggregate}
    return {u: replace(a, name=u) for u, a in stored.items() if takers.get(a.name, u) != u}
