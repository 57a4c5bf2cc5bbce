"""A request for resources in Placement's model, and a candidate that meets it."""

from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass

from ..provider import Allocations


@dataclass(frozen=True, slots=True)
class NewerTrait:
    """A trait that Nova's hosts report only from some release on. Older hosts need not have it."""

    name: str
    signs: frozenset[str]  # traits that no older host has

    def met_by(self, names: Set[str]) -> bool:
        return self.name in names or self.signs.isdisjoint(names)


@dataclass(frozen=True, slots=True)
class Constraints:
    """A condition on a set of names: a provider's traits, or its aggregates."""

    required: tuple[frozenset[str], ...] = ()  # at least one name out of each set
    forbidden: frozenset[str] = frozenset()
    newer: tuple[NewerTrait, ...] = ()  # only in a request's ``root_traits``

    def __bool__(self) -> bool:
        return bool(self.required or self.forbidden or self.newer)

    def met_by(self, names: Set[str]) -> bool:
        return (
            self.forbidden.isdisjoint(names)
            and not any(any_of.isdisjoint(names) for any_of in self.required)
            and (not self.newer or all(trait.met_by(names) for trait in self.newer))
        )


@dataclass(frozen=True, slots=True)
class ResourceGroup:
    """A request group. With a suffix, one provider must meet all of it."""

    suffix: str = ""
    resources: tuple[tuple[str, int], ...] = ()
    traits: Constraints = Constraints()
    aggregates: Constraints = Constraints()
    in_tree: str | None = None


@dataclass(frozen=True, slots=True)
class ResourceRequest:
    """All that one consumer needs: its request groups, and the conditions between them."""

    groups: tuple[ResourceGroup, ...]
    isolate: bool = False  # group_policy=isolate: no two suffixed groups share a provider
    same_subtree: tuple[frozenset[str], ...] = ()  # sets of suffixes
    root_traits: Constraints = Constraints()

    def totals(self) -> dict[str, int]:
        """Sum the groups' amounts by resource class."""
        totals: Counter[str] = Counter()
        for group in self.groups:
            totals.update(dict(group.resources))
        return dict(totals)


@dataclass(frozen=True, slots=True)
class Candidate:
    """Allocations that meet a request, on one tree and the sharing providers that it reaches."""

    root_uuid: str
    allocations: Allocations
    mappings: Mapping[str, tuple[str, ...]]  # the providers that meet each suffix
