"""Making the store equal to the picture, by writing only what differs."""

import itertools
import logging
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..providers.host import AggregateInfo, Cell
from ..store import Store
from ..store.inventory.mirror import Kind, Mirrored, Reflect, read_mirrored, unlinked_roots
from .state import NovaState, Touched

LOG = logging.getLogger(__name__)
_MAX_RECORDS = 500  # in one transaction, as claims wait behind it


@dataclass(frozen=True)
class Survey:
    """How the cells stand at one moment."""

    cells: Mapping[str, Cell]
    unread: frozenset[str]  # not once since the bridge started, so their records are left alone
    silent: Mapping[str, set[str]]  # host UUIDs, by cell
    doubted: set[str]


class Mirror:
    def __init__(self, store: Store, picture: NovaState, sweep_interval: float) -> None:
        self._store, self._picture, self._sweep_interval = store, picture, sweep_interval
        self.stored = Mirrored()
        self._down: frozenset[str] = frozenset()
        self._unread: frozenset[str] = frozenset()
        self._next_sweep = 0.0

    async def reflect(self, survey: Callable[[], Survey]) -> None:
        """Write the picture as it is when ``survey`` is called."""
        whole, due = time.monotonic() >= self._next_sweep, self._next_sweep
        self._next_sweep = 0.0  # after a failure, it is not known what was written
        if whole:
            self.stored = await read_mirrored(self._store)
            self._down = await self._store.liveness.silent()
            due = time.monotonic() + self._sweep_interval
        unlinked = await unlinked_roots(self._store)

        # Nothing is awaited here, so that the readers cannot change the picture halfway.
        state = survey()
        whole |= state.unread != self._unread or state.cells.keys() != self.stored.cells.keys()
        steps = self._differences(state, self._touched(whole), unlinked)
        down = self._verdicts(state)

        # No host shows before it is known whether it is up.
        await self._relay(self._down | down)
        for kind, records in steps:
            await self._write(kind, records)
        await self._relay(down)
        self._unread, self._next_sweep = state.unread, due

    def _touched(self, whole: bool) -> Touched:
        touched, self._picture.touched = self._picture.touched, Touched()
        if whole:
            stored, touched = self.stored, self._picture.everything()
            touched.hosts.update(stored.hosts)
            touched.nodes.update(stored.links, stored.topologies)
            touched.instances.update(stored.residents)
        return touched

    def _differences(
        self, state: Survey, touched: Touched, unlinked: set[str]
    ) -> list[tuple[Kind, dict[str, Any]]]:
        """Return the writes in an order in which no record refers to one that is not there."""
        stored, picture, unread = self.stored, self._picture, state.unread

        def is_known_host(uuid: str) -> bool:
            return uuid not in stored.hosts or stored.hosts[uuid].cell_uuid not in unread

        def is_known_node(uuid: str) -> bool:
            link = stored.links.get(uuid)
            return is_known_host(link.host_uuid) if link else not unread

        def is_known_instance(uuid: str) -> bool:
            return stored.residents[uuid].cell_uuid not in unread

        for uuid in unlinked:  # it may have been deleted and made again
            stored.links.pop(uuid, None)
        linkable = unlinked | (touched.nodes & stored.links.keys())
        cells = _differing(stored.cells, state.cells.get, {*state.cells, *stored.cells})
        every = {*picture.aggregates, *stored.aggregates}
        aggregates = _differing(stored.aggregates, picture.aggregates.get, every)
        hosts = _differing(stored.hosts, picture.host, touched.hosts, is_known_host)
        topologies = _differing(stored.topologies, picture.topology, touched.nodes, is_known_node)
        links = _differing(stored.links, picture.link, linkable, is_known_node)
        residents = _differing(
            stored.residents, picture.resident, touched.instances, is_known_instance
        )
        return [
            ("cells", _kept(cells)),
            ("aggregates", _making_way(stored.aggregates, aggregates)),
            ("aggregates", _kept(aggregates)),
            ("hosts", _kept(hosts)),
            ("topologies", topologies),
            ("links", links),
            ("residents", residents),
            ("hosts", _removed(hosts)),
            ("aggregates", _removed(aggregates)),
            ("cells", _removed(cells)),
        ]

    def _verdicts(self, state: Survey) -> frozenset[str]:
        """Return the hosts that are down. Where it cannot be told yet, the last word stands."""
        hosts, cell_of = self.stored.hosts, self._picture.cell_of
        silent = {u for cell, uuids in state.silent.items() for u in uuids if cell_of(u) == cell}
        spared = {uuid for uuid in state.doubted if uuid in hosts} - self._down
        unheard = {u for u in self._down if u in hosts and hosts[u].cell_uuid in state.unread}
        return frozenset(silent - spared | {uuid for uuid in unheard if not cell_of(uuid)})

    async def _relay(self, down: frozenset[str]) -> None:
        if down != self._down:
            await self._store.liveness.relay(up=self._down - down, down=down - self._down)
            if fallen := len(down - self._down):
                LOG.info("Hosts that have stopped reporting to Nova: %d more.", fallen)
            self._down = down

    async def _write(self, kind: Kind, records: Mapping[str, Any]) -> None:
        held, waiting = getattr(self.stored, kind), iter(records.items())
        while batch := dict(itertools.islice(waiting, _MAX_RECORDS)):
            await self._store.write(Reflect(kind, batch))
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


def _making_way(
    stored: Mapping[str, AggregateInfo], changes: Mapping[str, AggregateInfo | None]
) -> dict[str, AggregateInfo]:
    """Names are unique, so an aggregate whose name another is to have goes by its UUID first."""
    takers = {aggregate.name: uuid for uuid, aggregate in changes.items() if aggregate}
    return {u: replace(a, name=u) for u, a in stored.items() if takers.get(a.name, u) != u}
