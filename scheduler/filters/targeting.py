"""Filters for where a request asks to go or not to go: its hosts, nodes, cell and zone."""

from collections.abc import Iterable

import numpy as np

from ...providers import Hosts, Mask
from ...settings import Settings
from ..request.query import Query
from .base import Filter, Reason


class Forced(Filter):
    """The hosts and nodes that the request is forced onto."""

    reason = Reason("host.not_forced", "the request is forced onto another host")
    runs_on_rebuild = names_hosts = True

    def applies(self, query: Query) -> bool:
        return bool(query.force_hosts or query.force_nodes)

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        by_host = _any_of(hosts, ((host, None) for host in query.force_hosts))
        by_node = _any_of(hosts, ((None, node) for node in query.force_nodes))
        return (by_host | (not query.force_hosts)) & (by_node | (not query.force_nodes))


class Requested(Filter):
    """The host, node and cell of the request's destination."""

    reason = Reason("host.not_requested", "the request names another destination")
    runs_on_rebuild = names_hosts = True

    def applies(self, query: Query) -> bool:
        return query.destination is not None

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        wanted = query.destination
        assert wanted is not None
        cell = None if wanted.allow_cross_cell_move else wanted.cell_uuid
        passing = hosts.where(lambda host: cell in (None, host.cell_uuid), (Requested, cell))
        if wanted.host or wanted.node:
            return passing & hosts.named(wanted.host, wanted.node)
        return passing


class NotIgnored(Filter):
    """Hosts that are not in the request's ``ignore_hosts``."""

    reason = Reason("host.ignored", "the request ignores the host")
    runs_on_rebuild = True

    def applies(self, query: Query) -> bool:
        return bool(query.ignore_hosts)

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return ~_any_of(hosts, ((host, None) for host in query.ignore_hosts))


class NotTried(Filter):
    """Nodes on which this build has not already failed."""

    reason = Reason("host.tried", "the build has already failed on the host")

    def applies(self, query: Query) -> bool:
        return bool(query.tried)

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return ~_any_of(hosts, query.tried)


class NotTurnedDown(Filter):
    """Nodes on which the ledger has not refused this request's claim for its size."""

    reason = Reason("claim.size", "the host cannot hold the old and the new claim as one")

    def applies(self, query: Query) -> bool:
        return bool(query.turned_down)

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        passing = np.ones(len(hosts.index.roots), np.bool_)
        passing[[hosts.index.rows[uuid] for uuid, _ in query.turned_down]] = False
        return passing[hosts.rows]

    def miss(self, host: Hosts, query: Query) -> str:
        return dict(query.turned_down)[host.nodes()[0].uuid].rstrip(".")


def _any_of(hosts: Hosts, names: Iterable[tuple[str | None, str | None]]) -> Mask:
    found = np.zeros(len(hosts), np.bool_)
    for host, node in names:
        found |= hosts.named(host, node)
    return found


class InZone(Filter):
    """Hosts in the requested zone. One that no aggregate puts in a zone is in the default one."""

    def __init__(self, settings: Settings, zone: str) -> None:
        self.zone, self.default = zone, settings.default.default_availability_zone
        self.reason = Reason("zone.other", f"the host is not in the zone {zone!r}")

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        zone_of = hosts.index.zone_of
        return hosts.where(
            lambda host: (zone_of(host.aggregates) or self.default) == self.zone,
            (InZone, self.zone, self.default),
        )
