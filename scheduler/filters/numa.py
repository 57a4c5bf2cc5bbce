"""Filters for whether a guest fits a host's NUMA cells."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...providers import FloatArray, Hosts, Mask
from ...providers.numa.devices import DevicePool, DeviceRequest, serves
from ...providers.numa.fit import Lack
from ...providers.numa.topology import GuestCell, NumaCell, NumaGuest
from ...settings import Settings
from ..request.pci import requests_of
from ..request.query import Query
from .base import Compound, Filter, Reason

_MAX_CELLS_SHOWN = 8
_REASONS = {
    Lack.CELLS: Reason("numa.cells", "the host has fewer NUMA cells than the guest"),
    Lack.THREADS: Reason("numa.threads", "the host's cores do not suit the CPU thread policy"),
    Lack.PAGES: Reason("numa.pages", "the host's NUMA cells lack free pages of the size asked for"),
    Lack.MEMORY: Reason("numa.memory", "the host's NUMA cells lack free memory"),
    Lack.CPUS: Reason("numa.cpus", "the host's NUMA cells lack free CPUs beside their free memory"),
    Lack.NETWORKS: Reason(
        "numa.networks", "the host's NUMA cells that are wired to the guest's networks lack room"
    ),
    Lack.DEVICES: Reason(
        "numa.devices", "the host's NUMA cells that have room lack free PCI devices near enough"
    ),
}


def guest_of(query: Query, settings: Settings) -> NumaGuest:
    """Return the query's NUMA guest, with its devices and the configured order of trying cells."""
    packed = settings.compute.packing_host_numa_cells_allocation_strategy
    return _equipped(query.guest, requests_of(query, settings), packed)


@functools.lru_cache(maxsize=1024)
def _equipped(
    guest: NumaGuest | None, devices: tuple[DeviceRequest, ...], packed: bool
) -> NumaGuest:
    return replace(guest, packed=packed, devices=devices) if guest else NumaGuest.floating(devices)


class HasTopology(Filter):
    """Hosts that report a NUMA topology, if the guest has one.

    It runs whatever is configured, since any other host would run the guest without its topology.
    """

    reason = Reason("numa.no_topology", "the host reports no NUMA topology")

    def applies(self, query: Query) -> bool:
        return query.guest is not None

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return hosts.index.numa.has_cells[hosts.rows].copy()


class NUMATopologyFilter(Compound):
    """Hosts whose NUMA cells can hold the guest."""

    def applies(self, query: Query) -> bool:
        return query.guest is not None

    def parts(self, query: Query) -> Iterator[Filter]:
        guest = guest_of(query, self.settings)
        possible = {
            Lack.CELLS: len(guest.cells) > 1,
            Lack.THREADS: any(cell.thread_policy != "prefer" for cell in guest.cells),
            Lack.PAGES: any(cell.page_size for cell in guest.cells),
            Lack.NETWORKS: guest.networks is not None,
            Lack.DEVICES: bool(guest.devices),
        }
        return (CellsHave(guest, lack) for lack in _REASONS if possible.get(lack, True))


class CellsHave(Filter):
    """Hosts whose NUMA cells meet one of the guest's needs.

    A host fails at most one of these filters: that of the first need which its cells cannot meet.
    """

    follows_usage = True

    def __init__(self, guest: NumaGuest, lack: Lack) -> None:
        self.guest, self.lack, self.reason = guest, lack, _REASONS[lack]

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        passing: Mask = hosts.index.numa.lacks(self.guest, hosts.rows) != self.lack.value
        return passing

    def gap(self, hosts: Hosts, query: Query) -> float:
        return 1.0 if self.lack in (Lack.CELLS, Lack.THREADS) else 0.5  # deletes free the rest

    def miss(self, host: Hosts, query: Query) -> str:
        [capacity] = host.index.numa.capacities[host.rows]
        cells, wanted = capacity.topology.cells, self.guest.cells
        if self.lack is Lack.CELLS:
            return f"it has only {len(cells)} of the {len(wanted)} NUMA cells needed"
        if self.lack in (Lack.THREADS, Lack.NETWORKS):
            return self.reason.text
        if self.lack is Lack.DEVICES:
            pools = _free_devices(capacity.topology.pools, self.guest.devices)
            return f"{self.reason.text}: of that kind it has free {pools}"
        ratio = capacity.topology.cpu_ratio
        free = _listed([_free(cell, wanted[0], ratio) for cell in cells])
        emulator = ", with one more dedicated CPU" if self.guest.isolates_emulator else ""
        return (
            f"{self.reason.text}: the guest's need {_listed([*map(_needed, wanted)])}{emulator}, "
            f"and its own have free {free}"
        )


class OrSharedCpus(Filter):
    """Hosts that pass a filter about PCPU, or that have VCPU for the guest instead."""

    follows_usage = True

    def __init__(self, rule: Filter, instead: Sequence[Filter]) -> None:
        self.rule, self.instead, self.reason = rule, instead, rule.reason

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        shared: Mask = np.all([rule.passes(hosts, query) for rule in self.instead], axis=0)
        return self.rule.passes(hosts, query) | shared

    def gap(self, hosts: Hosts, query: Query) -> FloatArray | float:
        return self.rule.gap(hosts, query)

    def miss(self, host: Hosts, query: Query) -> str:
        return self.rule.miss(host, query)


def _free_devices(pools: Sequence[DevicePool], requests: Sequence[DeviceRequest]) -> str:
    suitable = (pool for pool in pools if any(serves(pool, request) for request in requests))
    shown = [f"[{p.free} in cell {'?' if p.numa_node is None else p.numa_node}]" for p in suitable]
    return _listed(shown) or "none"


def _needed(cell: GuestCell) -> str:
    size = cell.page_size
    pages = f" in {size}{' KiB' if isinstance(size, int) else ''} pages" if size else ""
    return _describe(cell, cell.dedicated_cpus, cell.shared_cpus, f"{cell.memory_mb} MB{pages}")


def _free(cell: NumaCell, wanted: GuestCell, cpu_ratio: float) -> str:
    pages = cell.pages if wanted.page_size else cell.pages[:1] if wanted.policy != "shared" else ()
    sizes = [f"{max(p.free, 0) * p.size_kb // 1024} MB in {p.size_kb} KiB pages" for p in pages]
    memory = ", ".join(sizes) or f"{max(cell.memory_mb - cell.memory_used, 0)} MB"
    shared = min(cell.shared_cpus, int(cell.shared_cpus * cpu_ratio) - cell.shared_used)
    return _describe(wanted, sum(cell.free_threads), max(shared, 0), memory)


def _describe(wanted: GuestCell, dedicated: int, shared: int, memory: str) -> str:
    cpus = [f"{dedicated} dedicated"] if wanted.policy != "shared" else []
    cpus += [f"{shared} shared"] if wanted.policy != "dedicated" else []
    return f"[{' and '.join(cpus)} CPUs, {memory}]"


def _listed(cells: Sequence[str]) -> str:
    more = len(cells) - _MAX_CELLS_SHOWN
    return " ".join(cells[:_MAX_CELLS_SHOWN]) + (f" and {more} more" if more > 0 else "")
