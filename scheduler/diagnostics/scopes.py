"""Which rows make up each host, zone and aggregate, and the state that each is in."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...objects.messages.diagnostics import HostState
from ...objects.suggestions import unknown
from ...providers import Hosts, Mask
from ...providers.index.index import Index
from ..filters.compute import is_enabled, is_up
from .sandbox import Sandbox

RowList: TypeAlias = NDArray[np.intp]


@dataclass(frozen=True)
class Scopes:
    """The rows of the fleet and of each zone and aggregate, and which of them are usable."""

    nodes: RowList
    zones: dict[str, RowList]  # in order of name, as are the aggregates
    aggregates: dict[str, RowList]
    up: Mask
    available: Mask  # up and enabled

    @classmethod
    def of(cls, sandbox: Sandbox) -> "Scopes":
        index = sandbox.index
        return Hosts(index).once("scopes", lambda: cls._build(index, sandbox.default_zone))

    @classmethod
    def _build(cls, index: Index, default_zone: str) -> "Scopes":
        nodes, hosts = index.is_node[index.all_rows], Hosts(index)
        zones: defaultdict[str, list[RowList]] = defaultdict(list)
        aggregates: dict[str, list[RowList]] = {a.name: [] for a in index.aggregates.values()}
        zones.update({a.zone: [] for a in index.aggregates.values() if a.zone})
        for profile, rows in index.profiles.groups(nodes):
            zones[index.zone_of(profile.aggregates) or default_zone].append(rows)
            for aggregate in hosts.aggregates_of(profile):
                aggregates[aggregate.name].append(rows)
        up = nodes & is_up(hosts)
        return cls(
            np.flatnonzero(nodes), _joined(zones), _joined(aggregates), up, up & is_enabled(hosts)
        )

    def state(self, row: int) -> HostState:
        return "up" if self.available[row] else "disabled" if self.up[row] else "down"

    def zone(self, name: str) -> RowList:
        if name not in self.zones:
            raise unknown("zone", name, self.zones)
        return self.zones[name]

    def aggregate(self, index: Index, name: str) -> RowList:
        name = index.aggregates[name].name if name in index.aggregates else name
        if name not in self.aggregates:
            raise unknown("aggregate", name, self.aggregates)
        return self.aggregates[name]


def rows_named(index: Index, name: str, *, or_node: bool = True) -> list[int]:
    """Return the nodes of the host that has this name, or else the node that has."""
    hosts = Hosts(index)
    rows: list[int] = np.flatnonzero(hosts.named(host=name)).tolist()
    if exact := [row for row in rows if host_name(index, row) == name]:
        return exact
    if not rows and or_node:
        rows = np.flatnonzero(hosts.named(node=name)).tolist()
    if not rows and not any(host.name == name for host in index.hosts.values()):
        raise unknown("host", name, (host.name for host in index.hosts.values()))
    return rows


def host_name(index: Index, row: int) -> str:
    return index.hosts[index.node(row).host_uuid or ""].name


def _joined(parts: dict[str, list[RowList]]) -> dict[str, RowList]:
    none = np.zeros(0, np.intp)
    return {name: np.sort(np.concatenate([none, *parts[name]])) for name in sorted(parts)}
