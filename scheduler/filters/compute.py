"""Filters for whether a host is enabled and up."""

from ...providers import Hosts, Mask
from ..request.query import Query
from .base import Filter, Reason

_DISABLED_TRAIT = "COMPUTE_STATUS_DISABLED"  # how a Nova compute says the same


def is_enabled(hosts: Hosts) -> Mask:
    """Return the nodes that are disabled neither as a host nor by the trait."""

    def find(every: Hosts) -> Mask:
        marked = every.index.traits.where(lambda has: _DISABLED_TRAIT in has.root, every.rows)
        return ~marked & every.where(lambda host: not host.disabled)

    return hosts.remembered(is_enabled, find)


def is_up(hosts: Hosts) -> Mask:
    """Return the nodes whose host sends heartbeats and is not forced down."""
    return hosts.remembered(
        is_up, lambda every: ~every.silent & every.where(lambda host: not host.forced_down)
    )


class Enabled(Filter):
    """Hosts that are not disabled. It runs whatever is configured."""

    reason = Reason("host.disabled", "the host is disabled")

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return is_enabled(hosts)


class ComputeFilter(Filter):
    """Hosts whose agent has reported recently."""

    reason = Reason("host.down", "the host is down")

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return is_up(hosts)


class AllHostsFilter(Filter):
    """Every host. Nova's operators name it in order to have no filter."""

    reason = Reason("host.any", "no host is ruled out")

    def applies(self, query: Query) -> bool:
        return False

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return hosts.where(lambda host: True)
