"""Why no host would do: how many each rule removed, the nearest miss, and what would help."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...objects.messages.diagnostics import Funnel, Remedy
from ...providers import Hosts, Mask
from ...providers.index.index import Index
from ..filters.base import Filter
from ..filters.resources import CapacityFilter
from ..ranking import Ranking
from ..request.query import Query
from .trace import NO_FIT

_MAX_REMEDIES = _MAX_EXAMPLES = 3
_MAX_CLAUSES = 20  # a request may have thousands of rules, and this sentence is for a person
_NEAREST = " Nearest miss: "


@dataclass(frozen=True)
class Refusal:
    """Why no host was chosen. As a string, it is the reason that NoValidHost gives."""

    funnel: Funnel
    nearest: str | None = None
    misses: Sequence[str] = ()  # every rule that the nearest host fails
    remedies: Sequence[Remedy] = ()

    def __str__(self) -> str:
        if not (hosts := self.funnel.hosts):
            return "There are no hosts: no compute agent has reported yet."
        every = "The only host was" if hosts == 1 else f"All {hosts} hosts were"
        counts = _some([f"{step.removed} because {step.text}" for step in self.funnel.steps], "; ")
        misses = _some(self.misses, ", and ")
        return f"{every} ruled out: {counts}.{_NEAREST}{self.nearest}, where {misses}."


def without_host_names(reason: str) -> str:
    """Return a refusal's reason without the nearest miss, which names a host."""
    return reason.partition(_NEAREST)[0]


def _some(clauses: Sequence[str], separator: str) -> str:
    """Join clauses, and replace those beyond the limit with their count."""
    unsaid = len(clauses) - _MAX_CLAUSES
    more = [f"{unsaid} more rules failed"] if unsaid > 0 else []
    return separator.join([*clauses[:_MAX_CLAUSES], *more])


def explain(index: Index, ranking: Ranking, query: Query) -> Refusal:
    """Explain why a ranking has no host left."""
    hosts, nodes, funnel = Hosts(index), index.is_node[index.all_rows], ranking.funnel()
    if not funnel.hosts:
        return Refusal(funnel)

    rules = len(ranking.verdicts())
    verdicts = [(rule, passing) for rule, passing in ranking.verdicts() if not passing.all()]
    distance = np.where(nodes, 0.0, np.inf)
    for rule, passing in verdicts:
        # Fewer failed rules is nearer, whatever their gaps. A host that was not asked for is far.
        cost = (rules + rule.gap(hosts, query)) * (rules if rule.names_hosts else 1)
        distance += np.where(passing, 0.0, cost)

    def failed_by(row: int) -> list[Filter]:
        return [rule for rule, passing in verdicts if not passing[row]]

    nearest = row = int(distance.argmin())
    failed = failed_by(row)
    remedies: list[Remedy] = []
    while distance[row] < np.inf and len(failed_by(row)) <= max(1, len(failed)):
        alike = nodes.copy()
        for _, passing in verdicts:
            alike &= passing == passing[row]
        if remedies and any(rule.names_hosts for rule in failed_by(row)):
            break
        remedies.append(_remedy(hosts, row, failed_by(row), alike))
        if len(remedies) == _MAX_REMEDIES:
            break
        distance[alike] = np.inf
        row = int(distance.argmin())

    misses = [rule.miss(Hosts(index, np.array([nearest])), query) for rule in failed]
    return Refusal(funnel, index.node(nearest).name, misses or [NO_FIT.text], remedies)


def _remedy(hosts: Hosts, row: int, failed: Sequence[Filter], alike: Mask) -> Remedy:
    """Say what one host lacks, and count the hosts that fail the same rules by no more."""
    lacks, others = [], [] if failed else [NO_FIT.text]
    for rule in failed:
        if isinstance(rule, CapacityFilter):
            free = hosts.free(rule.name)
            alike = alike & (free >= free[row])
            lacks.append(_amount(rule.name, rule.amount - int(free[row])))
        else:
            others.append(rule.reason.text)
    rows = np.flatnonzero(alike)
    subject, s = ("1 host", "s") if len(rows) == 1 else (f"{len(rows)} hosts", "")
    lacking, because = _some(lacks, " and "), _some(others, ", and ")
    if not others:
        text = f"{subject} lack{s} only {lacking}"
    elif lacks:
        text = f"{subject} lack{s} {lacking}, and {because}"
    else:
        text = f"{subject} fail{s} only because {because}"
    codes = [rule.reason.code for rule in failed] or [NO_FIT.code]
    examples = [hosts.index.node(each).name for each in rows[:_MAX_EXAMPLES].tolist()]
    return Remedy(codes, text, len(rows), examples)


def _amount(name: str, amount: int) -> str:
    if name == "MEMORY_MB":
        return f"{amount} MB of {name}" if amount % 1024 else f"{amount // 1024} GB of {name}"
    return f"{amount} GB of {name}" if name == "DISK_GB" else f"{amount} {name}"
