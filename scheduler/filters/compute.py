"""Whether a host takes work at all."""

from ...providers import Hosts, Mask
from ..query import Query
from .base import Filter, Reason

_DISABLED_TRAIT = "COMPUTE_STATUS_DISABLED"  # how a Nova compute says the same


class Enabled(Filter):
    reason = Reason("host.disabled", "the host is disabled")

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        def find(every: Hosts) -> Mask:
            marked = every.index.traits.where(lambda has: _DISABLED_TRAIT in has.root, every.rows)
            return ~marked & every.where(lambda host: not host.disabled)

        return hosts.remembered(Enabled, find)


class ComputeFilter(Filter):
    """Hosts whose agent has reported recently."""

    reason = Reason("host.down", "the host is down")

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return hosts.remembered(
            ComputeFilter,
            lambda every: ~every.silent & every.where(lambda host: not host.forced_down),
        )


class AllHostsFilter(Filter):
    """What Nova's operators name to have no filter."""

    reason = Reason("host.any", "no host is ruled out")

    def applies(self, query: Query) -> bool:
        return False

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return hosts.where(lambda host: True)
