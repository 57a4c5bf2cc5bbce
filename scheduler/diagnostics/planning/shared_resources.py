"""Leaving a moving server's resources on its sharing providers, as the conductor does."""

from dataclasses import replace

from ....providers.index.forest import Forest
from ....providers.provider import Allocations
from ....providers.request.model import ResourceGroup
from ...request.query import Query


def keeping_shared_resources(
    forest: Forest, query: Query, held: Allocations
) -> tuple[Query, set[str]]:
    """Return a query that leaves a server's resources on its sharing providers.

    It asks for a host that reaches those providers, and for nothing that the server holds on them.
    The resource classes that stay where they are come back with it.
    """
    request, totals, kept = query.resources, query.resources.totals(), {}
    unsuffixed = next((group for group in request.groups if not group.suffix), ResourceGroup())
    for name, amount in unsuffixed.resources:
        sharing_providers = [
            forest.sharing[u] for u in held if u in forest.sharing and name in held[u]
        ]
        is_whole = (
            len(sharing_providers) == 1
            and amount == totals[name] == held[sharing_providers[0].uuid][name]
        )
        if (
            is_whole
            and sharing_providers[0].aggregates
            and unsuffixed.traits.forbidden.isdisjoint(sharing_providers[0].traits)
        ):
            kept[name] = sharing_providers[0]
    if not kept or kept.keys() == totals.keys():
        return query, set()

    supplied = frozenset().union(*(shared.traits for shared in kept.values()))
    required = tuple(any_of for any_of in unsuffixed.traits.required if supplied.isdisjoint(any_of))
    rest = replace(
        unsuffixed,
        resources=tuple(each for each in unsuffixed.resources if each[0] not in kept),
        traits=replace(unsuffixed.traits, required=required),
    )
    groups = tuple(rest if group is unsuffixed else group for group in request.groups)
    reaching = tuple(dict.fromkeys(shared.aggregates for shared in kept.values()))
    assert query.destination is not None, "a move names its cell"
    return replace(
        query,
        resources=replace(request, groups=groups),
        destination=replace(query.destination, aggregates=reaching),
    ), set(kept)
