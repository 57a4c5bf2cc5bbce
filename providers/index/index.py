"""The fleet as columns, with one row for each provider tree.

The index only advises: it may lag the store, and the store checks every claim again.
"""

import contextlib
import copy
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..details import NO_DETAILS, Details
from ..host import AggregateInfo, Cell, Host, Hypervisor, zone_of
from ..numa.capacity import NumaCapacities, shape_of
from ..numa.topology import NumaTopology, PendingNumaClaim
from ..provider import Allocations, Provider, Usage
from .columns import DictionaryColumn, FloatArray, InventoryColumns, Mask, Rows, grown
from .delta import IndexDelta
from .forest import Forest

_FIRST_LENGTH = 64
_MAX_CHANGES = 4096
_MANY_ROWS = 12  # from this many, writing whole columns is quicker than writing rows
# The attributes that are edited in place, but only when the structure changes.
_STRUCTURAL = (
    *("hosts", "aggregates", "cells", "roots", "rows", "memo"),
    *("is_node", "is_nested", "profiles", "traits", "memberships", "owners"),
)


@dataclass(frozen=True, slots=True)
class Profile:
    """The attributes of a node's host that filters read. Many hosts have the same profile."""

    cell_uuid: str = ""
    disabled: bool = False
    forced_down: bool = False
    aggregates: frozenset[str] = frozenset()
    hypervisor: Hypervisor = field(default_factory=Hypervisor)


@dataclass(frozen=True, slots=True)
class Names:
    """A tree's traits or aggregates: those of its root, and those of any member."""

    root: frozenset[str] = frozenset()
    anywhere: frozenset[str] = frozenset()


class Index:
    """The columns of the whole fleet, and the picks that are held on top of them.

    A pick is a candidate that has been chosen but not yet committed. The structure is everything
    but usage: ``structure`` rises when it changes, and cached results are then dropped.
    """

    def __init__(self) -> None:
        self.revision = -1
        self.forest = Forest()
        self.hosts: dict[str, Host] = {}
        self.aggregates: dict[str, AggregateInfo] = {}
        self.cells: dict[str, Cell] = {}
        self.details: dict[str, Details] = {}  # by node

        self.roots: list[str] = []  # by row; a removed tree keeps its row, with is_node false
        self.rows: dict[str, int] = {}
        self.rows_of_host: defaultdict[str, set[int]] = defaultdict(set)
        self._length = _FIRST_LENGTH
        self.is_node: Mask = np.zeros(self._length, np.bool_)
        self.is_nested: Mask = np.zeros(self._length, np.bool_)
        self.consumers: FloatArray = np.zeros(self._length)
        self.io_ops: FloatArray = np.zeros(self._length)
        self.failed_builds: FloatArray = np.zeros(self._length)
        self.has_seen_failures = False  # until it has, no ranking needs to weigh them
        self.profiles = DictionaryColumn(Profile(), self._length)
        self.traits = DictionaryColumn(Names(), self._length)
        self.memberships = DictionaryColumn(Names(), self._length)
        self.owners = DictionaryColumn("", self._length)  # each root's host's UUID
        self.inventories: dict[str, InventoryColumns] = {}
        self.numa = NumaCapacities(self._length)
        self.silent_hosts: frozenset[str] = frozenset()

        # Results that hold until anything other than usage changes.
        self.memo: dict[Hashable, Any] = {}
        self.structure = 0
        self._changes: list[int] = []  # the rows whose usage changed, in order
        self._changes_start = 0
        self._held: list[Usage] = []  # what each uncommitted pick overwrote
        self._uncounted: list[str] | None = None

    def apply(self, delta: IndexDelta) -> None:
        """Apply the changes that the feed reports. No pick may be held meanwhile."""
        for usage in delta.usages:
            self.forest.usages[usage.provider_uuid] = usage
            if usage.failed_builds and not self.has_seen_failures:
                self.has_seen_failures = True
                self._structure_changed()
        for uuid, reported in delta.topologies.items():
            topology = reported.topology if reported else None
            if shape_of(topology) != shape_of(self.numa.topologies.get(uuid)):
                self._structure_changed()
            _put_or_drop(self.numa.topologies, uuid, topology)
        reprofiled = []
        for uuid, node in delta.details.items():
            old, new = self.details.get(uuid, NO_DETAILS), node.details if node else NO_DETAILS
            if (old.host_ip, old.stats) != (new.host_ip, new.stats):
                self._structure_changed()
            if old.supported_instances != new.supported_instances and uuid in self.rows:
                reprofiled.append(uuid)
            _put_or_drop(self.details, uuid, node and node.details)
        if delta.providers or delta.hosts or delta.aggregates or delta.cells or reprofiled:
            self._restructure(delta, reprofiled)
        used = {usage.provider_uuid: None for usage in delta.usages}
        self._recount(*[uuid for uuid in used if uuid not in delta.providers])
        self._recount(*delta.topologies, *delta.details)
        self.revision = delta.revision

    def expire_pending_claims(self, now: float) -> None:
        """Free the NUMA capacity that is set aside for guests which no report showed in time."""
        for row in self.numa.expire(now):
            self._recount(self.roots[row])

    def set_silent(self, host_uuids: frozenset[str]) -> None:
        """Record which hosts have stopped sending heartbeats."""
        if host_uuids != self.silent_hosts:
            self.silent_hosts = host_uuids
            self._structure_changed()

    def hold(
        self, root_uuid: str, allocations: Allocations, guest: PendingNumaClaim | None = None
    ) -> None:
        """Count a pick as used until it is released, so that later picks see it."""
        for uuid in {root_uuid, *allocations}:
            usage = self.forest.usage(uuid)
            self._held.append(usage)
            usage = usage.plus(allocations.get(uuid, {}))
            if uuid == root_uuid:  # one more server, which is also one more build under way
                usage = Usage(
                    uuid,
                    usage.used,
                    usage.consumers + 1,
                    usage.generation,
                    usage.io_ops + 1,
                    usage.failed_builds,
                    usage.instances and usage.instances + 1,
                    (*(usage.arrivals or ()), guest) if guest else usage.arrivals,
                )
            self.forest.usages[uuid] = usage
            self._recount(uuid)

    @contextlib.contextmanager
    def holding_many(self) -> Iterator[None]:
        """Write the holds that are made inside to the columns at the end, which is quicker."""
        self._uncounted = []
        try:
            yield
        finally:
            uuids, self._uncounted = self._uncounted, None
            self._recount(*uuids)

    def hold_move_end(
        self,
        root_uuid: str,
        allocations: Allocations,
        sign: int,
        guest: PendingNumaClaim | None = None,
    ) -> None:
        """Count a server as having arrived on a node, or as having left if ``sign`` is -1.

        Only diagnostics do this, and ``release`` undoes it. Leaving changes no NUMA topology.
        """
        for uuid in {root_uuid, *allocations}:
            usage = self.forest.usage(uuid)
            self._held.append(usage)
            usage = usage.plus(allocations.get(uuid, {}), sign, sign * (uuid == root_uuid))
            if uuid == root_uuid and usage.instances:
                usage = replace(usage, instances=usage.instances + sign)
            if uuid == root_uuid and guest:
                usage = replace(usage, arrivals=(*(usage.arrivals or ()), guest))
            self.forest.usages[uuid] = usage
            self._recount(uuid)

    def set_topology(self, node_uuid: str, topology: NumaTopology | None) -> None:
        """Change what a node's cells and pools hold. It is for plans: ``release`` leaves it so."""
        _put_or_drop(self.numa.topologies, node_uuid, topology)
        self._recount(node_uuid)

    @property
    def held(self) -> int:
        """A mark for ``release``. It is 0 when the index shows only what is committed."""
        return len(self._held)

    def release(self, mark: int = 0) -> None:
        """Undo the holds that were made since ``held`` was ``mark``."""
        earliest = {usage.provider_uuid: usage for usage in reversed(self._held[mark:])}
        del self._held[mark:]
        self.forest.usages.update(earliest)
        self._recount(*earliest)

    def settle(self) -> None:
        """Make the held picks permanent, as if their builds had ended. Only diagnostics do this."""
        earliest = {usage.provider_uuid: usage for usage in reversed(self._held)}
        self._held.clear()
        for uuid, before in earliest.items():
            self.forest.usages[uuid] = replace(self.forest.usage(uuid), io_ops=before.io_ops)
            self._recount(uuid)

    def copy(self, twin: "Index | None" = None) -> "Index":
        """Return a copy that can hold picks of its own, and that later changes here do not reach.

        ``twin`` is an earlier copy with the same ``structure``. Everything but usage is then shared
        with it, which is far quicker, so no delta may be applied to either.
        """
        other = copy.copy(twin or self)
        other.forest = forest = copy.copy(other.forest)
        if twin is None:
            forest.providers, forest.sharing = forest.providers.copy(), forest.sharing.copy()
            forest.trees = {uuid: members.copy() for uuid, members in forest.trees.items()}
            other.rows_of_host = defaultdict(set, {h: {*r} for h, r in self.rows_of_host.items()})
            for name in _STRUCTURAL:
                setattr(other, name, getattr(self, name).copy())
        forest.usages = self.forest.usages.copy()
        for name in ("consumers", "io_ops", "failed_builds", "numa", "details"):
            setattr(other, name, getattr(self, name).copy())
        other.inventories = {
            n: s.copy(twin.inventories[n] if twin else None) for n, s in self.inventories.items()
        }
        other.revision, other._changes, other._held = self.revision, [], []
        return other

    @property
    def position(self) -> int:
        """A mark in the list of usage changes, for ``changed_since``."""
        return self._changes_start + len(self._changes)

    def changed_since(self, position: int) -> Rows:
        """Return the rows whose usage may differ from what it was at a position."""
        if position < self._changes_start:
            return self.all_rows
        return np.array(self._changes[position - self._changes_start :], np.intp)

    @property
    def all_rows(self) -> slice:
        return slice(len(self.roots))

    def inventory(self, resource_class: str) -> InventoryColumns:
        """Return a class's columns. A class that no provider has reads as zeros."""
        if columns := self.inventories.get(resource_class):
            return columns
        if InventoryColumns not in self.memo:
            self.memo[InventoryColumns] = InventoryColumns(self._length)
        empty: InventoryColumns = self.memo[InventoryColumns]
        return empty

    def node(self, row: int) -> Provider:
        """Return the root provider of a row."""
        return self.forest.providers[self.roots[row]]

    def host_of(self, provider_uuid: str) -> Host | None:
        provider = self.forest.providers.get(provider_uuid)
        return self.hosts.get(provider.host_uuid) if provider and provider.host_uuid else None

    def zone_of(self, aggregate_uuids: Iterable[str]) -> str | None:
        return zone_of(aggregate_uuids, self.aggregates, "") or None

    def _restructure(self, delta: IndexDelta, root_uuids: Iterable[str]) -> None:
        roots = dict.fromkeys(root_uuids)  # ordered, so that equal deltas give equal rows
        for uuid, aggregate in delta.aggregates.items():
            _put_or_drop(self.aggregates, uuid, aggregate)
        for uuid, cell in delta.cells.items():
            _put_or_drop(self.cells, uuid, cell)
        for uuid, host in delta.hosts.items():
            _put_or_drop(self.hosts, uuid, host)
            roots.update((self.roots[row], None) for row in self.rows_of_host.get(uuid, ()))
        for uuid, provider in delta.providers.items():
            if old := self.forest.providers.get(uuid):
                roots[old.root_uuid] = None
                if old.host_uuid and uuid == old.root_uuid:
                    self.rows_of_host[old.host_uuid].discard(self.rows[uuid])
            if provider:
                roots[provider.root_uuid] = None
                self.forest.put(provider)
            else:
                self.forest.remove(uuid)
        for root_uuid in roots:
            self._write_row(root_uuid)
        self._structure_changed()

    def _write_row(self, root_uuid: str) -> None:
        if (row := self.rows.get(root_uuid)) is None:
            row = self._add_row(root_uuid)
        else:
            for columns in self.inventories.values():
                columns.clear(row)
        members = self.forest.trees.get(root_uuid, {})
        root = members.get(root_uuid)
        if root and root.host_uuid:
            self.rows_of_host[root.host_uuid].add(row)
        self.owners[row] = (root and root.host_uuid) or ""
        host = self.host_of(root_uuid) if root else None
        self.is_node[row] = host is not None
        self.is_nested[row] = len(members) > 1
        details = self.details.get(root_uuid, NO_DETAILS)
        self.profiles[row] = _profile(host, details) if host else Profile()
        self.traits[row] = _names(root, members.values(), "traits")
        self.memberships[row] = _names(root, members.values(), "aggregates")
        for name in {name for member in members.values() for name in member.inventories}:
            self._write_inventory(row, name, members.values())
        self._write_usage(row, members.values())

    def _write_inventory(self, row: int, name: str, members: Iterable[Provider]) -> None:
        if name not in self.inventories:
            self.inventories[name] = InventoryColumns(self._length)
        columns = self.inventories[name]
        inventories = [m.inventories[name] for m in members if name in m.inventories]
        for inventory in inventories:
            columns.total[row] += inventory.total
            columns.reserved[row] += inventory.reserved
            columns.oversold[row] += inventory.total * inventory.allocation_ratio
            columns.capacity[row] += inventory.capacity
        columns.units[row] = frozenset((i.min_unit, i.max_unit, i.step_size) for i in inventories)

    def _write_usage(self, row: int, members: Iterable[Provider]) -> None:
        sums: dict[str, tuple[float, float, float, float]] = {}
        for member in members:
            claimed = self.forest.usage(member.uuid).used
            for name, inventory in member.inventories.items():
                used, free, idle, idle_oversold = sums.get(name, (0.0, 0.0, 0.0, 0.0))
                amount = claimed.get(name, 0)
                taken = inventory.reserved + amount
                sums[name] = (
                    used + amount,
                    free + max(0, inventory.capacity - amount),
                    idle + inventory.total - taken,
                    idle_oversold + inventory.total * inventory.allocation_ratio - taken,
                )
        for name, totals in sums.items():
            columns = self.inventories[name]
            columns.used[row], columns.free[row], columns.idle[row], columns.idle_oversold[row] = (
                totals
            )
        usage = self.forest.usage(self.roots[row])
        # Nova's count lags behind the claims, but includes servers that have lost theirs.
        self.consumers[row] = max(usage.consumers, usage.instances or 0)
        self.io_ops[row] = usage.io_ops
        self.failed_builds[row] = usage.failed_builds
        self.numa.write(row, usage.provider_uuid, usage.arrivals)

    def _write_lone_usages(self, roots: list[Provider]) -> None:
        """Do what ``_write_usage`` does, a column at a time, for trees of one provider."""
        rows = np.array([self.rows[root.root_uuid] for root in roots])
        usages = [self.forest.usage(root.uuid) for root in roots]
        for name in {name for root in roots for name in root.inventories}:
            self.inventories[name].set_used(rows, [usage.used.get(name, 0) for usage in usages])
        self.consumers[rows] = [max(usage.consumers, usage.instances or 0) for usage in usages]
        self.io_ops[rows] = [usage.io_ops for usage in usages]
        self.failed_builds[rows] = [usage.failed_builds for usage in usages]
        for row, usage in zip(rows.tolist(), usages, strict=True):
            self.numa.write(row, usage.provider_uuid, usage.arrivals)

    def _recount(self, *provider_uuids: str) -> None:
        """Rewrite the usage columns of some providers' trees, and record the rows as changed."""
        if self._uncounted is not None:
            self._uncounted += provider_uuids
            return
        known, trees = self.forest.providers, self.forest.trees
        roots = {known[uuid].root_uuid: None for uuid in provider_uuids if uuid in known}
        self._changes += map(self.rows.__getitem__, roots)
        in_bulk = len(roots) >= _MANY_ROWS
        lone: list[Provider] = []
        for uuid in roots:
            if in_bulk and len(trees[uuid]) == 1:
                lone += trees[uuid].values()
            else:
                self._write_usage(self.rows[uuid], trees[uuid].values())
        if lone:
            self._write_lone_usages(lone)
        # A sharing provider's usage affects every tree that uses it, so all rows count as changed.
        if not self.forest.sharing.keys().isdisjoint(provider_uuids):
            self._trim_changes(keep=0)
        elif len(self._changes) > _MAX_CHANGES:
            self._trim_changes(keep=_MAX_CHANGES // 2)

    def _trim_changes(self, keep: int) -> None:
        dropped = len(self._changes) - keep
        del self._changes[:dropped]
        self._changes_start += dropped

    def _add_row(self, root_uuid: str) -> int:
        row = self.rows[root_uuid] = len(self.roots)
        self.roots.append(root_uuid)
        if row == self._length:
            self._length *= 2
            self.is_node = grown(self.is_node, self._length)
            self.is_nested = grown(self.is_nested, self._length)
            self.consumers = grown(self.consumers, self._length)
            self.io_ops = grown(self.io_ops, self._length)
            self.failed_builds = grown(self.failed_builds, self._length)
            for column in (self.profiles, self.traits, self.memberships, self.owners, self.numa):
                column.grow(self._length)
            for columns in self.inventories.values():
                columns.grow(self._length)
        return row

    def _structure_changed(self) -> None:
        self.memo.clear()
        self.structure += 1


def _put_or_drop(records: dict[str, Any], uuid: str, record: object | None) -> None:
    if record is None:
        records.pop(uuid, None)
    else:
        records[uuid] = record


def _profile(host: Host, details: Details) -> Profile:
    hypervisor = host.hypervisor
    if details.supported_instances is not None:
        hypervisor = replace(hypervisor, supported_instances=details.supported_instances)
    return Profile(host.cell_uuid, host.disabled, host.forced_down, host.aggregates, hypervisor)


def _names(root: Provider | None, members: Iterable[Provider], kind: str) -> Names:
    if root is None:
        return Names()
    return Names(getattr(root, kind), frozenset().union(*(getattr(m, kind) for m in members)))
