"""Placement's providers, as the trees of a fleet file."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any
from uuid import UUID

from ...providers.names import check_resource_class, check_trait
from ...providers.provider import MAX_RATIO
from ..parsing.trees import MAX_TREE_DEPTH
from .changes import Changes
from .placement import CloudInventory, CloudProvider

Entry = dict[str, Any]
ConsumerAllocations = dict[UUID, dict[str, int]]  # by provider

DISABLED_TRAIT = "COMPUTE_STATUS_DISABLED"


def without_blanks(**keys: object) -> Entry:
    """Return an entry with only the keys whose values are not empty, zero or false."""
    return {key: value for key, value in keys.items() if value}


class TreeEntries:
    """Makes an entry for each provider tree, and collects the allocations on the trees."""

    def __init__(self, providers: Iterable[CloudProvider], changes: Changes) -> None:
        self._changes = changes
        self._children: defaultdict[UUID | None, list[CloudProvider]] = defaultdict(list)
        for provider in sorted(providers, key=lambda provider: provider.name):
            self._children[provider.parent_provider_uuid].append(provider)
        self.roots = self._children[None]
        self.root_of: dict[UUID, UUID] = {}
        self.classes: defaultdict[UUID, set[str]] = defaultdict(set)  # by root
        self.allocations: defaultdict[UUID, ConsumerAllocations] = defaultdict(dict)  # by consumer
        self.entries = {root.uuid: self._entry(root, root.uuid, 0) for root in self.roots}

    def _entry(self, provider: CloudProvider, root: UUID, depth: int) -> Entry:
        changes = self._changes
        inventories = {
            name: self._inventory(provider.name, inventory)
            for name, inventory in sorted(provider.inventories.items())
            if changes.is_known(name, check_resource_class)
        }
        self.root_of[provider.uuid] = root
        self.classes[root].update(inventories)
        for consumer, amounts in provider.held.items():
            if any(amounts[name] for name in amounts.keys() - inventories.keys()):
                changes("Claims on a class with no inventory were left out, on", provider.name)
            if held := {name: amounts[name] for name in inventories if amounts.get(name)}:
                self.allocations[consumer][provider.uuid] = held
        children = self._children[provider.uuid]
        if children and depth == MAX_TREE_DEPTH:
            changes(f"Providers over {MAX_TREE_DEPTH} levels deep were left out", children[0].name)
            children = []
        # This trait mirrors the host's status. In the file, it would stay after it is enabled.
        traits = sorted(set(provider.traits) - {DISABLED_TRAIT})
        return {"full_name" if depth else "name": changes.unique("provider", provider.name)} | (
            without_blanks(
                uuid=str(provider.uuid),
                inventories=inventories,
                traits=[trait for trait in traits if changes.is_known(trait, check_trait)],
                aggregates=sorted(map(str, provider.aggregates)),
                children=[self._entry(child, root, depth + 1) for child in children],
            )
        )

    def _inventory(self, provider: str, inventory: CloudInventory) -> Entry:
        min_unit, max_unit, step = inventory.min_unit, inventory.max_unit, inventory.step_size
        reserved, ratio = inventory.reserved, inventory.allocation_ratio
        if min_unit > max_unit:
            self._changes("A min_unit above max_unit became a step that no claim fits", provider)
            min_unit, step = max_unit, min_unit
        if reserved > inventory.total or not 0 <= ratio <= MAX_RATIO:
            self._changes("A reserve or a ratio was brought within its range, on", provider)
            reserved, ratio = min(reserved, inventory.total), max(0, min(ratio, MAX_RATIO))
        return {"total": inventory.total, "reserved": reserved, "allocation_ratio": ratio} | (
            without_blanks(
                min_unit=min_unit != 1 and min_unit,
                max_unit=max_unit != inventory.total and max_unit,
                step_size=step != 1 and step,
            )
        )
