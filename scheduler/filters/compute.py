"""Whether a host takes work at all."""

from ...providers import Hosts, Mask
from ..query import Query
from .base import Filter, Reason

_DISABLED_TRAIT = "COMPUTE_STATUS_DISABLED"  # how a Nova compute says the same


class Enabled(Filter):
    reason = Reason("host.disabled", "the host is disabled")

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        marked = hosts.index.traits.where(lambda names: _DISABLED_TRAIT in names.root, hosts.rows)
        return ~marked & hosts.where(lambda host: not host.disabled)


class ComputeFilter(Filter):
    """Hosts whose agent has reported recently."""

    reason = Reason("host.down", "the host is down")

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return ~hosts.silent & hosts.where(lambda host: not host.forced_down)
