"""Filters for required and forbidden traits and aggregates."""

from ...providers import Hosts, Mask
from ...providers.index import masks
from ...providers.request.model import Constraints, NewerTrait
from ..request.query import Query
from .base import Filter, Reason


class HasTrait(Filter):
    """Hosts where some provider has one of these traits."""

    def __init__(self, any_of: frozenset[str]) -> None:
        self.any_of = any_of
        names = " or ".join(sorted(any_of))
        self.reason = Reason("trait.missing", f"the host lacks the trait {names}")

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return masks.may_have_any_trait(hosts, self.any_of)


class LacksTrait(Filter):
    """Hosts that may be able to serve a request group without a provider that has this trait."""

    def __init__(self, trait: str) -> None:
        self.trait = trait
        self.reason = Reason("trait.forbidden", f"the host has the forbidden trait {trait}")

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return masks.may_lack_trait(hosts, self.trait)


class NodeHasTrait(Filter):
    """Nodes that have one of these traits themselves, not on a child or a sharing provider."""

    def __init__(self, any_of: frozenset[str]) -> None:
        self.constraints = Constraints((any_of,))
        names = " or ".join(sorted(any_of))
        self.reason = Reason("trait.root", f"the node lacks the trait {names}")

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return masks.root_meets(hosts, self.constraints)


class NodeHasNewerTrait(Filter):
    """Nodes that have this trait, or whose release of Nova is too old to report it."""

    def __init__(self, trait: NewerTrait) -> None:
        self.constraints = Constraints(newer=(trait,))
        self.reason = Reason("trait.root", f"the node lacks the trait {trait.name}")

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return masks.root_meets(hosts, self.constraints)


class NodeLacksTrait(Filter):
    """Nodes that do not have this trait themselves."""

    def __init__(self, trait: str) -> None:
        self.constraints = Constraints(forbidden=frozenset([trait]))
        self.reason = Reason("trait.root_forbidden", f"the node has the forbidden trait {trait}")

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return masks.root_meets(hosts, self.constraints)


class InAggregates(Filter):
    """Nodes in the aggregates that the destination requires, and outside those it forbids."""

    reason = Reason("aggregate.other", "the host is not in the requested aggregates")

    def applies(self, query: Query) -> bool:
        wanted = query.destination
        return bool(wanted and (wanted.aggregates or wanted.forbidden_aggregates))

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        assert query.destination is not None
        constraints = Constraints(
            query.destination.aggregates, query.destination.forbidden_aggregates
        )
        memberships = hosts.index.memberships
        return hosts.remembered(
            (InAggregates, constraints),
            lambda every: memberships.where(
                lambda names: constraints.met_by(names.root), every.rows
            ),
        )
