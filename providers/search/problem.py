"""One tree's choices, copied out of the forest so that it may change while a search is paused.

Providers are numbered, and a set of providers or of slots is an int with a bit for each.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..index.forest import Forest
from ..provider import Provider
from ..request.model import Candidate, ResourceGroup, ResourceRequest
from .eligibility import fits, may_contribute, meets_alone


@dataclass(eq=False, slots=True)
class Slot:
    """What one provider must serve: a suffixed group, or one class of the unsuffixed one."""

    bit: int
    suffix: str
    resources: tuple[tuple[str, int], ...]
    needs: dict[int, int]  # amounts, by where each class starts in State.free


class Cover(NamedTuple):
    """A condition that at least one of these slots goes to one of these providers."""

    slots: int
    providers: int


class State(NamedTuple):
    """A search part of the way through. It is never changed: each step makes a new one."""

    options: dict[Slot, int]  # the providers left to each open slot, in the order of filling
    free: list[int]  # what can still be taken, at a class's start plus a provider's number
    covers: tuple[Cover, ...]
    subtrees: tuple[int, ...]  # the sets of slots whose subtree has yet to be chosen
    filled: tuple[tuple[Slot, int], ...] = ()


class Problem:
    """A request on one tree: the providers that can serve it, and the search's first state."""

    def __init__(
        self, forest: Forest, root: Provider, request: ResourceRequest, nested: bool
    ) -> None:
        # The tree comes first, so that local resources are offered before shared ones.
        reach = [*forest.trees[root.uuid].values(), *forest.sharing_with(root.uuid)]
        offers = [
            offer for group in request.groups for offer in _offers(forest, root, reach, group)
        ]
        useful = {provider.uuid for _, _, providers in offers for provider in providers}
        self.root_uuid = root.uuid
        self.providers = [provider for provider in reach if provider.uuid in useful]
        self.numbers = {provider.uuid: number for number, provider in enumerate(self.providers)}
        self.start = self._first_state(forest, request, offers)

        # The providers that each one shuts out, where a tree may give only one.
        self.rivals = [0] * len(self.providers) if nested else self._tree_mates()
        self.parents: list[int | None] = [None] * len(self.providers)
        self.below = [1 << number for number in range(len(self.providers))]
        if request.same_subtree:
            self._trace_ancestry(forest)

    def candidate(self, state: State) -> Candidate:
        """Return the allocations that a solved state stands for."""
        allocations: dict[str, dict[str, int]] = {}
        mappings: dict[str, tuple[str, ...]] = {}
        for slot, number in state.filled:
            uuid = self.providers[number].uuid
            if uuid not in (mapped := mappings.get(slot.suffix, ())):
                mappings[slot.suffix] = (*mapped, uuid)
            for name, amount in slot.resources:
                taken = allocations.setdefault(uuid, {})
                taken[name] = taken.get(name, 0) + amount
        return Candidate(self.root_uuid, allocations, mappings)

    def _first_state(
        self, forest: Forest, request: ResourceRequest, offers: Sequence["_Offer"]
    ) -> State:
        free: list[int] = []
        starts: dict[str, int] = {}
        for name in dict.fromkeys(name for offer in offers for name, _ in offer.resources):
            starts[name] = len(free)
            free += [_claimable(forest, provider, name) for provider in self.providers]
        # Isolation is one more class: each provider has a unit, and each suffixed group takes it.
        isolation = {len(free): 1} if request.isolate else {}
        free += [1] * len(self.providers)

        options: dict[Slot, int] = {}
        for number, (suffix, resources, providers) in enumerate(offers):
            needs = {starts[name]: amount for name, amount in resources}
            slot = Slot(1 << number, suffix, resources, needs | isolation if suffix else needs)
            options[slot] = self._set_of(providers)

        def slots_of(suffixes: Iterable[str]) -> int:
            return sum(slot.bit for slot in options if slot.suffix in suffixes)

        covers = tuple(
            Cover(slots_of({""}), self._set_of(p for p in self.providers if p.traits & any_of))
            for group in request.groups
            if not group.suffix
            for any_of in group.traits.required
        )
        subtrees = dict.fromkeys(map(slots_of, request.same_subtree))
        return State(options, free, covers, tuple(s for s in subtrees if s.bit_count() > 1))

    def _set_of(self, providers: Iterable[Provider]) -> int:
        return sum(1 << self.numbers[provider.uuid] for provider in providers)

    def _tree_mates(self) -> list[int]:
        return [
            self._set_of(p for p in self.providers if p.root_uuid == one.root_uuid and p is not one)
            for one in self.providers
        ]

    def _trace_ancestry(self, forest: Forest) -> None:
        """Link each provider to its ancestors, passing over those that can serve nothing."""
        for number, provider in enumerate(self.providers):
            while provider.parent_uuid:
                provider = forest.providers[provider.parent_uuid]
                if (ancestor := self.numbers.get(provider.uuid)) is not None:
                    self.below[ancestor] |= 1 << number
                    if self.parents[number] is None:
                        self.parents[number] = ancestor


def members(bits: int) -> Iterator[int]:
    """Yield the numbers in a bit set, lowest first."""
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


class _Offer(NamedTuple):
    """The resources of one slot, with the providers that could give them."""

    suffix: str
    resources: tuple[tuple[str, int], ...]
    providers: list[Provider]


def _offers(
    forest: Forest, root: Provider, reach: list[Provider], group: ResourceGroup
) -> list[_Offer]:
    if group.suffix:
        able = [provider for provider in reach if meets_alone(forest, provider, group)]
        return [_Offer(group.suffix, group.resources, able)]
    able = [provider for provider in reach if may_contribute(forest, root, provider, group)]
    shares: list[tuple[tuple[str, int], ...]] = [(one,) for one in group.resources] or [()]
    return [_Offer("", share, [p for p in able if fits(forest, p, share)]) for share in shares]


def _claimable(forest: Forest, provider: Provider, name: str) -> int:
    """Return the most that a request can take of one class from a provider.

    Groups that share a provider become one allocation, so max_unit bounds their sum.
    """
    inventory = provider.inventories.get(name)
    return min(inventory.max_unit, forest.free(provider, name)) if inventory else 0
