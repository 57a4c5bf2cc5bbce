"""The scheduler hints that name other servers, or a range of addresses."""

import ipaddress

import numpy as np

from ...objects.errors import InvalidRequest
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


class SimpleCIDRAffinityFilter(Filter):
    """Hosts whose address is in the network of the hints ``build_near_host_ip`` and ``cidr``."""

    reason = Reason("hint.cidr", "the host's address is not near build_near_host_ip")
    reads = ("hints",)

    def applies(self, query: Query) -> bool:
        return bool(query.hint("build_near_host_ip"))

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        text = f"{query.hint('build_near_host_ip')}/{(query.hint('cidr') or '24').lstrip('/')}"
        try:
            network = ipaddress.ip_network(text, strict=False)
        except ValueError:
            raise InvalidRequest(
                "The hints 'build_near_host_ip' and 'cidr' must be an address and a prefix such "
                f"as /24, not {text[:80]!r}."
            ) from None

        def find(every: Hosts) -> Mask:
            addresses = (details.host_ip for details in every.details())
            near = (bool(ip and ipaddress.ip_address(ip) in network) for ip in addresses)
            return np.fromiter(near, np.bool_)

        return hosts.remembered((SimpleCIDRAffinityFilter, network), find)
