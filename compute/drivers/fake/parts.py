"""Edits a tree to match a fake machine's providers, and moves claims when inventory has moved."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ....providers import ProviderTree
from ....providers.provider import ProviderData
from ...tracker.reshape import ReshapeNeeded


@dataclass(frozen=True, slots=True)
class Part:
    """A provider that a fake machine should have. Its aggregates are only the initial ones."""

    name: str
    parent: str | None
    inventories: Mapping[str, Any]
    traits: frozenset[str] = frozenset()
    aggregates: frozenset[str] = frozenset()
    uuid: str | None = None


def install(
    tree: ProviderTree,
    parts: Sequence[Part],
    classes: Collection[str],
    allocations: Any,
    gone: Collection[str] = (),
) -> None:
    """Add or update the parts in a tree, and remove the providers that are ``gone``.

    Inventory of any class outside ``classes`` is an operator's, and stays.
    """
    lost = {(tree.data(name).uuid, each) for name in gone for each in tree.data(name).inventories}
    for name in gone:
        if tree.exists(name):
            tree.remove(name)
    for part in parts:
        if not tree.exists(part.name):
            if part.parent is None:
                tree.new_root(part.name, part.uuid)
            else:
                tree.new_child(part.name, part.parent, part.uuid)
            tree.add_aggregates(part.name, *part.aggregates)
        stored = tree.data(part.name)
        others = {name: each for name, each in stored.inventories.items() if name not in classes}
        inventories = {**others, **part.inventories}
        lost.update((stored.uuid, name) for name in stored.inventories if name not in inventories)
        tree.update_inventory(part.name, inventories)
        tree.add_traits(part.name, *part.traits)
    offered = {name for part in parts for name in part.inventories}
    if moved := {(uuid, name) for uuid, name in lost if name in offered}:
        if allocations is None:
            raise ReshapeNeeded
        _move_claims([tree.data(part.name) for part in parts], moved, allocations)


def _move_claims(
    providers: Sequence[ProviderData], moved: Collection[tuple[str, str]], allocations: Any
) -> None:
    """Move each claim to the provider with the most free capacity, the largest claims first."""
    used: Counter[tuple[str, str]] = Counter()
    claims = []
    for record in allocations.values():
        for uuid, held in record["allocations"].items():
            for name, amount in held["resources"].items():
                used[uuid, name] += amount
                if (uuid, name) in moved:
                    claims.append((amount, uuid, name, record["allocations"]))
    for amount, uuid, name, by_provider in sorted(claims, key=lambda claim: -claim[0]):
        room = {
            provider.uuid: provider.inventories[name].capacity - used[provider.uuid, name]
            for provider in providers
            if name in provider.inventories
        }
        target = max(room, key=room.__getitem__)
        used[target, name] += amount
        del by_provider[uuid]["resources"][name]
        resources = by_provider.setdefault(target, {"resources": {}})["resources"]
        resources[name] = resources.get(name, 0) + amount
