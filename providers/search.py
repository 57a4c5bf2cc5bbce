"""Fitting a request to the providers of one tree."""

from collections.abc import Iterator

from .forest import Forest
from .request import Candidate, ResourceRequest


def candidates(
    forest: Forest, root_uuid: str, request: ResourceRequest
) -> Iterator[Candidate | None]:
    """Yield the ways in which a tree can meet a request.

    None is a pause in a long search: the caller may let other work run, then carry on.
    """
    root = forest.providers[root_uuid]
    totals = request.totals()
    suffixed = sum(1 for demand in request.demands if demand.suffix)
    if (
        request.root_traits.met_by(root.traits)
        and not (request.isolate and suffixed > 1)
        and all(
            demand.traits.met_by(root.traits)
            and demand.aggregates.met_by(root.aggregates)
            and demand.in_tree in (None, root_uuid)
            for demand in request.demands
        )
        and all(
            name in root.inventories
            and root.inventories[name].fits(amount, forest.used(root_uuid, name))
            for name, amount in totals.items()
        )
    ):
        mappings = {demand.suffix: (root_uuid,) for demand in request.demands}
        yield Candidate(root_uuid, {root_uuid: totals}, mappings)
