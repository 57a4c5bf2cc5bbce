"""Masks that rule trees out from the columns alone.

Each holds for every tree that could meet the condition. For ``hosts.simple`` rows it holds for
no other; for the rest, the search has the last word.
"""

from collections.abc import Callable

import numpy as np

from ..provider import Provider
from ..request.model import Constraints, ResourceGroup, ResourceRequest
from .columns import Mask
from .hosts import Hosts


def has_free(hosts: Hosts, resource_class: str, amount: int) -> Mask:
    """The amount may be the sum over several demands."""
    return hosts.free(resource_class) >= amount


def allows_size(hosts: Hosts, resource_class: str, amount: int) -> Mask:
    """The amount must be one demand's: a sum may be split over several providers."""

    def in_tree(units: frozenset[tuple[int, int, int]]) -> bool:
        return any(least <= amount <= most and amount % step == 0 for least, most, step in units)

    def in_shared(shared: Provider) -> bool:
        inventory = shared.inventories.get(resource_class)
        return inventory is not None and inventory.allows_size(amount)

    def find(every: Hosts) -> Mask:
        units = every.index.inventory(resource_class).units
        return units.where(in_tree, every.rows) | _reaches_any(every, in_shared)

    return hosts.remembered(("allows_size", resource_class, amount), find)


def may_have_any_trait(hosts: Hosts, any_of: frozenset[str]) -> Mask:
    def find(every: Hosts) -> Mask:
        own = every.index.traits.where(lambda names: bool(names.anywhere & any_of), every.rows)
        return own | _reaches_any(every, lambda shared: bool(shared.traits & any_of))

    return hosts.remembered(("may_have_any_trait", any_of), find)


def may_lack_trait(hosts: Hosts, trait: str) -> Mask:
    def find(every: Hosts) -> Mask:
        return ~every.simple | every.index.traits.where(
            lambda names: trait not in names.root, every.rows
        )

    return hosts.remembered(("may_lack_trait", trait), find)


def root_meets(hosts: Hosts, constraints: Constraints) -> Mask:
    """Roots whose own traits meet the terms. This one is exact for every row."""

    def find(every: Hosts) -> Mask:
        return every.index.traits.where(lambda names: constraints.met_by(names.root), every.rows)

    return hosts.remembered(("root_meets", constraints), find)


def may_be_in_any(hosts: Hosts, aggregate_uuids: frozenset[str]) -> Mask:
    def find(every: Hosts) -> Mask:
        own = every.index.memberships.where(
            lambda names: bool(names.anywhere & aggregate_uuids), every.rows
        )
        return own | _reaches_any(every, lambda shared: bool(shared.aggregates & aggregate_uuids))

    return hosts.remembered(("may_be_in_any", aggregate_uuids), find)


def may_be_outside(hosts: Hosts, aggregate_uuids: frozenset[str]) -> Mask:
    def find(every: Hosts) -> Mask:
        return ~every.simple | every.index.memberships.where(
            lambda names: names.root.isdisjoint(aggregate_uuids), every.rows
        )

    return hosts.remembered(("may_be_outside", aggregate_uuids), find)


def may_use_tree(hosts: Hosts, provider_uuid: str) -> Mask:
    """The tree that a provider is in, and those that reach a pool in that tree."""
    provider = hosts.index.forest.providers.get(provider_uuid)
    root_uuid = provider.root_uuid if provider else None

    def find(every: Hosts) -> Mask:
        found = _reaches_any(every, lambda shared: shared.root_uuid == root_uuid)
        if root_uuid:
            found[every.index.rows[root_uuid]] = True
        return found

    return hosts.remembered(("may_use_tree", root_uuid), find)


def may_meet(hosts: Hosts, request: ResourceRequest) -> Mask:
    """Every mask that bears on a request, together."""
    masks = [root_meets(hosts, request.root_traits)]
    masks += [has_free(hosts, name, amount) for name, amount in request.totals().items()]
    for group in request.groups:
        masks += _masks_of(hosts, group)
    together = masks.pop().copy()
    for mask in masks:
        together &= mask
    return together


def _masks_of(hosts: Hosts, group: ResourceGroup) -> list[Mask]:
    masks = [allows_size(hosts, name, amount) for name, amount in group.resources]
    masks += [may_have_any_trait(hosts, any_of) for any_of in group.traits.required]
    masks += [may_lack_trait(hosts, trait) for trait in group.traits.forbidden]
    masks += [may_be_in_any(hosts, any_of) for any_of in group.aggregates.required]
    if group.aggregates.forbidden:
        masks.append(may_be_outside(hosts, group.aggregates.forbidden))
    if group.in_tree:
        masks.append(may_use_tree(hosts, group.in_tree))
    return masks


def _reaches_any(every: Hosts, test: Callable[[Provider], bool]) -> Mask:
    found = np.zeros(len(every.index.roots), np.bool_)
    for shared in filter(test, every.index.forest.sharing.values()):
        found |= every.reaches(shared)
    return found
