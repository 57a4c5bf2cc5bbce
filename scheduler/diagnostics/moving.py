"""What a move asks of a host, beyond what a build does."""

from dataclasses import replace

from ...objects.messages.servers import MoveKind
from ...objects.spec_view import DestinationView
from ...providers import Hosts, Mask
from ...providers.index.forest import Forest
from ...providers.inventory import Allocations
from ...providers.request.model import ResourceGroup
from ..filters.base import Filter, Reason
from ..request.query import Query


class NotDrained(Filter):
    reason = Reason("host.draining", "the host is being drained")
    names_hosts = True

    def __init__(self, host_uuids: frozenset[str]) -> None:
        self.host_uuids = host_uuids

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        key = (NotDrained, self.host_uuids)
        return hosts.remembered(key, lambda every: ~every.on_hosts(self.host_uuids))


class TakesMove(Filter):
    def __init__(self, kind: MoveKind) -> None:
        self.kind = kind
        self.reason = Reason("move.unsupported", f"the host's driver does no {kind}")

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return hosts.where(lambda host: self.kind in host.hypervisor.moves, (TakesMove, self.kind))


def keeping_pools(forest: Forest, query: Query, held: Allocations) -> tuple[Query, set[str]]:
    """Ask for a host that reaches a server's pools, and for none of what it has on them.

    Also return the resource classes that then stay where they are.
    """
    request, totals, kept = query.resources, query.resources.totals(), {}
    loose = next((demand for demand in request.demands if not demand.suffix), ResourceGroup())
    for name, amount in loose.resources:
        pools = [forest.pools[u] for u in held if u in forest.pools and name in held[u]]
        is_whole = len(pools) == 1 and amount == totals[name] == held[pools[0].uuid][name]
        if is_whole and pools[0].aggregates and loose.traits.forbidden.isdisjoint(pools[0].traits):
            kept[name] = pools[0]
    if not kept or kept.keys() == totals.keys():
        return query, set()

    supplied = frozenset().union(*(pool.traits for pool in kept.values()))
    required = tuple(any_of for any_of in loose.traits.required if supplied.isdisjoint(any_of))
    rest = replace(
        loose,
        resources=tuple(each for each in loose.resources if each[0] not in kept),
        traits=replace(loose.traits, required=required),
    )
    demands = tuple(rest if demand is loose else demand for demand in request.demands)
    reaching = tuple(dict.fromkeys(pool.aggregates for pool in kept.values()))
    return replace(
        query,
        resources=replace(request, demands=demands),
        destination=DestinationView(None, None, None, False, reaching, frozenset()),
    ), set(kept)
