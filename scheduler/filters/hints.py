"""The scheduler hints that name other servers."""

from ...providers import Hosts, Mask
from ..request.query import Query
from .base import Filter, Reason


class SameHostFilter(Filter):
    """Hosts that have one of the servers in the hint ``same_host``."""

    reason = Reason("hint.same_host", "the host has none of the servers that same_host names")

    def applies(self, query: Query) -> bool:
        return query.neighbours is not None and "same_host" in query.neighbours.hinted

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        assert query.neighbours
        return hosts.on_hosts(query.neighbours.hinted["same_host"])


class DifferentHostFilter(Filter):
    """Hosts that have none of the servers in the hint ``different_host``."""

    reason = Reason("hint.different_host", "the host has a server that different_host names")

    def applies(self, query: Query) -> bool:
        return query.neighbours is not None and bool(query.neighbours.hinted.get("different_host"))

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        assert query.neighbours
        return ~hosts.on_hosts(query.neighbours.hinted["different_host"])
