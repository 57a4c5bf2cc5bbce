"""What a filter or a weigher sees: some rows of the index, read a column at a time."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ..details import NO_DETAILS, Details
from ..host import AggregateInfo
from ..provider import Provider
from .columns import FloatArray, Mask, Rows, Scalar
from .host_counts import HostCounts
from .index import Index, Profile

T = TypeVar("T")
_MAX_MEMOS = 1024


class Hosts:
    """Some nodes of the fleet, whose methods return an array with one entry for each node.

    A node is the root of a provider tree, and has one row in the index.

    The arrays may be views of the index, or shared between callers. Never write to them.
    """

    __slots__ = ("index", "rows")

    def __init__(self, index: Index, rows: Rows | None = None) -> None:
        self.index = index
        self.rows = index.all_rows if rows is None else rows

    def __len__(self) -> int:
        return len(self.instances)

    def nodes(self) -> list[Provider]:
        """Return the root providers themselves. This is slow for more than a few rows."""
        return [self.index.node(row) for row in np.arange(len(self.index.roots))[self.rows]]

    def details(self) -> list[Details]:
        """Return what the bridge has copied of each node. This is slow for more than a few rows."""
        roots, known = self.index.roots, self.index.details
        rows = np.arange(len(roots))[self.rows].tolist()
        return [known.get(roots[row], NO_DETAILS) for row in rows]

    def total(self, resource_class: str) -> FloatArray:
        return self.index.inventory(resource_class).total[self.rows]

    def reserved(self, resource_class: str) -> FloatArray:
        return self.index.inventory(resource_class).reserved[self.rows]

    def oversold(self, resource_class: str) -> FloatArray:
        """Return the total times its allocation ratio."""
        return self.index.inventory(resource_class).oversold[self.rows]

    def capacity(self, resource_class: str) -> FloatArray:
        """Return the most that may be claimed: the total less the reserve, times the ratio."""
        return self.index.inventory(resource_class).capacity[self.rows]

    def used(self, resource_class: str) -> FloatArray:
        return self.index.inventory(resource_class).used[self.rows]

    def free(self, resource_class: str) -> FloatArray:
        """Return what can still be claimed, in the tree and on the sharing providers it reaches."""
        free = self.index.inventory(resource_class).free[self.rows]
        forest = self.index.forest
        for shared in forest.sharing.values():
            if spare := forest.free(shared, resource_class):
                free = free + spare * self.reaches(shared)
        return free

    def idle(self, resource_class: str) -> FloatArray:
        """Return the total less what is reserved or used. It is negative on an oversold host."""
        return self.index.inventory(resource_class).idle[self.rows]

    def idle_oversold(self, resource_class: str) -> FloatArray:
        """Return the total times its allocation ratio, less what is reserved or used."""
        return self.index.inventory(resource_class).idle_oversold[self.rows]

    @property
    def instances(self) -> FloatArray:
        return self.index.consumers[self.rows]

    @property
    def io_ops(self) -> FloatArray:
        """Builds and moves under way, with the picks that are not yet committed."""
        return self.index.io_ops[self.rows]

    @property
    def failed_builds(self) -> FloatArray:
        return self.index.failed_builds[self.rows]

    @property
    def silent(self) -> Mask:
        """Nodes whose agent has sent no heartbeat for ``service_down_time``."""
        silent = self.index.silent_hosts
        return self.remembered("silent", lambda every: every.on_hosts(silent))

    @property
    def simple(self) -> Mask:
        """Nodes of one provider that reach no sharing provider. Their columns are exact."""

        def find(every: Hosts) -> Mask:
            simple = ~self.index.is_nested[every.rows]
            for shared in self.index.forest.sharing.values():
                simple &= ~every.reaches(shared)
            return simple

        return self.remembered("simple", find)

    def where(self, test: Callable[[Profile], bool], key: Hashable = None) -> Mask:
        """Run a test on the hosts' profiles, once for each distinct one.

        With a key that stands for the test, the mask is kept until the fleet itself changes.
        """
        if key is None:
            return self.index.profiles.where(test, self.rows)
        return self.remembered(key, lambda every: every.where(test))

    def figures(self, figure: Callable[[Profile], float], key: Hashable = None) -> FloatArray:
        """Return a number computed from each host's profile. ``key`` caches it, as in ``where``."""
        if key is None:
            return self.index.profiles.numbers(figure, self.rows)
        return self.remembered(key, lambda every: every.figures(figure))

    def profiles(self) -> list[Profile]:
        """Return the distinct profiles of the whole fleet's nodes."""
        index = self.index
        return self.once("profiles", lambda: index.profiles.distinct(index.is_node[index.all_rows]))

    def aggregates_of(self, host: Profile) -> list[AggregateInfo]:
        known = self.index.aggregates
        return [known[uuid] for uuid in host.aggregates if uuid in known]

    def metadata_of(self, host: Profile) -> dict[str, set[str]]:
        """Merge the metadata of a host's aggregates. Each value is a list with commas."""
        merged: dict[str, set[str]] = {}
        for aggregate in self.aggregates_of(host):
            for key, listed in aggregate.metadata.items():
                merged.setdefault(key, set()).update(map(str.strip, listed.split(",")))
        return merged

    def reaches(self, pool: Provider) -> Mask:
        """Return the nodes outside a sharing provider's own tree that may use its inventory."""

        def find(every: Hosts) -> Mask:
            linked = self.index.memberships.where(
                lambda names: not names.anywhere.isdisjoint(pool.aggregates), every.rows
            )
            linked[self.index.rows[pool.root_uuid]] = False  # its own tree counts it already
            return linked

        return self.remembered(("reaches", pool.uuid), find)

    def on_hosts(self, host_uuids: Iterable[str]) -> Mask:
        """Return the nodes that belong to these hosts."""
        return self.per_host(dict.fromkeys(host_uuids, 1)) > 0

    def per_host(self, figures: Mapping[str, int]) -> FloatArray:
        """Give each node the number that is listed under its host's UUID, or else 0."""
        if not isinstance(self.rows, slice):
            hosts = (self.index.host_of(self.index.roots[row]) for row in self.rows.tolist())
            return np.array([figures.get(host.uuid, 0) if host else 0 for host in hosts], float)
        owners = self.index.owners
        if isinstance(figures, HostCounts):
            return figures.column(owners, self.rows)
        return owners.spread(owners.by_code(figures), self.rows)

    def named(self, host: str | None = None, node: str | None = None) -> Mask:
        """Return the nodes with this host name and node name. A host's letter case is ignored."""
        named = np.zeros(len(self.index.roots), np.bool_)
        by_host, by_node = self.once("names", self._rows_by_name)
        choices = [] if host is None else [by_host.get(host.lower(), set())]
        choices += [] if node is None else [by_node.get(node, set())]
        if choices:
            named[list(set.intersection(*choices))] = True
        return named[self.rows]

    def uuids_named(self, host: str) -> set[str]:
        """Return the UUIDs of the hosts with this name, in any letter case."""
        by_host, _ = self.once("names", self._rows_by_name)
        nodes = map(self.index.node, by_host.get(host.lower(), ()))
        return {node.host_uuid for node in nodes if node.host_uuid}

    def uuids_by_name(self) -> Mapping[str, str]:
        """Return each host's UUID by its exact name, or none if two names differ only in case."""

        def find() -> dict[str, str]:
            uuids = {host.name: host.uuid for host in self.index.hosts.values()}
            return uuids if len(set(map(str.lower, uuids))) == len(self.index.hosts) else {}

        return self.once("uuids", find)

    def remembered(
        self, key: Hashable, find: Callable[["Hosts"], NDArray[Scalar]]
    ) -> NDArray[Scalar]:
        """Return these rows of a column that is computed once for the whole fleet.

        The column must not depend on usage. It is kept under ``key`` until the fleet itself
        changes.
        """
        return self.once(key, lambda: find(Hosts(self.index)))[self.rows]

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return a result that is cached until the fleet itself changes. It must ignore usage."""
        memo = self.index.memo
        if key not in memo:
            made = make()
            if len(memo) >= _MAX_MEMOS:
                memo.clear()
            memo[key] = made
        found: T = memo[key]
        return found

    def _rows_by_name(self) -> tuple[dict[str, set[int]], dict[str, set[int]]]:
        by_host: dict[str, set[int]] = {}
        by_node: dict[str, set[int]] = {}
        for host in self.index.hosts.values():
            for row in self.index.rows_of_host.get(host.uuid, ()):
                by_host.setdefault(host.name.lower(), set()).add(row)
                by_node.setdefault(self.index.node(row).name, set()).add(row)
        return by_host, by_node
