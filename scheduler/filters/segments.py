"""The prefilter for routed networks, whose segments each reach only some hosts."""

from ...providers import Hosts, Mask
from ...providers.request.model import Constraints
from ..request.query import Query
from .base import Filter, Reason


class OnSegments(Filter):
    """Nodes that reach a suitable segment of each of the request's routed networks.

    Neutron gives each segment a provider with the same UUID, in an aggregate with its hosts.
    """

    reason = Reason("network.segment", "the host is on no suitable segment of a routed network")

    def applies(self, query: Query) -> bool:
        return bool(query.segments)

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        index = hosts.index

        def aggregates_of(segments: frozenset[str]) -> frozenset[str]:
            known = filter(None, map(index.forest.providers.get, segments))
            return frozenset[str]().union(*(provider.aggregates for provider in known))

        wanted = Constraints(tuple(map(aggregates_of, query.segments)))
        return index.memberships.where(lambda names: wanted.met_by(names.root), hosts.rows)

    def miss(self, host: Hosts, query: Query) -> str:
        providers = host.index.forest.providers
        for uuid in sorted(frozenset[str]().union(*query.segments)):
            if uuid not in providers or not providers[uuid].aggregates:
                return f"{self.reason.text}, and Placement has no aggregate for the segment {uuid}"
        return self.reason.text
