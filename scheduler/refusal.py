"""Why no host would do: how many each rule removed, and the nearest miss."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..providers import Hosts
from ..providers.index import Index
from .filters.base import Filter, Reason
from .query import Query

NO_FIT = Reason("providers.no_fit", "no combination of the host's providers meets the request")


@dataclass(frozen=True)
class Refusal:
    hosts: int
    removed: tuple[tuple[Reason, int], ...]  # the counts add up to ``hosts``
    nearest: str | None
    misses: tuple[str, ...]  # every rule that the nearest host fails

    def __str__(self) -> str:
        if not self.hosts:
            return "There are no hosts: no compute agent has reported yet."
        every = "The only host was" if self.hosts == 1 else f"All {self.hosts} hosts were"
        counts = "; ".join(f"{count} because {reason.text}" for reason, count in self.removed)
        return (
            f"{every} ruled out: {counts}. "
            f"Nearest miss: {self.nearest}, where {', and '.join(self.misses)}."
        )


def explain(index: Index, filters: Sequence[Filter], query: Query) -> Refusal:
    """Account for every host, given that none can take the query."""
    hosts = Hosts(index)
    nodes = index.is_node[index.all_rows]
    if not nodes.any():
        return Refusal(0, (), None, ())

    remaining = nodes.copy()
    distance = np.where(nodes, 0.0, np.inf)
    removed: dict[Reason, int] = {}
    verdicts = [(rule, rule.passes(hosts, query)) for rule in filters]
    for rule, passing in verdicts:
        if count := int(np.count_nonzero(remaining & ~passing)):
            removed[rule.reason] = count
        remaining &= passing
        # Fewer failed rules is nearer, whatever their gaps. A host that was not asked for is far.
        cost = len(filters) + rule.gap(hosts, query)
        distance += np.where(passing, 0.0, cost * (len(filters) if rule.names_hosts else 1))
    if count := int(np.count_nonzero(remaining)):
        removed[NO_FIT] = count

    row = int(distance.argmin())
    nearest = Hosts(index, np.array([row]))
    misses = tuple(rule.miss(nearest, query) for rule, passing in verdicts if not passing[row])
    return Refusal(
        int(np.count_nonzero(nodes)),
        tuple(removed.items()),
        index.node(row).name,
        misses or (NO_FIT.text,),
    )
