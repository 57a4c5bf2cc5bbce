"""Masks that rule out trees by reading only the index's columns.

A mask is true for every tree that could meet its condition. It is exact for the rows of
``hosts.simple``. Any other tree that passes must still be confirmed by the search.
"""

from collections.abc import Callable

import numpy as np

from ..provider import Provider
from ..request.model import Constraints, ResourceGroup, ResourceRequest
from .columns import Mask
from .hosts import Hosts


def has_free(hosts: Hosts, resource_class: str, amount: int) -> Mask:
    """Return the trees with this much free. The amount may be a sum over several groups."""
    return hosts.free(resource_class) >= amount


def allows_size(hosts: Hosts, resource_class: str, amount: int) -> Mask:
    """Return the trees in which some provider allows one allocation of this size.

    The amount must be that of a single group, since a sum may be split over several providers.
    """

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
    """Return the trees in which a member, or a sharing provider, has one of these traits."""

    def find(every: Hosts) -> Mask:
        own = every.index.traits.where(lambda names: bool(names.anywhere & any_of), every.rows)
        return own | _reaches_any(every, lambda shared: bool(shared.traits & any_of))

    return hosts.remembered(("may_have_any_trait", any_of), find)


def may_lack_trait(hosts: Hosts, trait: str) -> Mask:
    """Return all trees but the simple ones that have this trait."""

    def find(every: Hosts) -> Mask:
        return ~every.simple | every.index.traits.where(
            lambda names: trait not in names.root, every.rows
        )

    return hosts.remembered(("may_lack_trait", trait), find)


def root_meets(hosts: Hosts, constraints: Constraints) -> Mask:
    """Return the trees whose root's own traits meet the constraints. It is exact for every row."""

    def find(every: Hosts) -> Mask:
        return every.index.traits.where(lambda names: constraints.met_by(names.root), every.rows)

    return hosts.remembered(("root_meets", constraints), find)


def may_be_in_any(hosts: Hosts, aggregate_uuids: frozenset[str]) -> Mask:
    """Return the trees in which a member, or a sharing provider, is in one of these aggregates."""

    def find(every: Hosts) -> Mask:
        own = every.index.memberships.where(
            lambda names: bool(names.anywhere & aggregate_uuids), every.rows
        )
        return own | _reaches_any(every, lambda shared: bool(shared.aggregates & aggregate_uuids))

    return hosts.remembered(("may_be_in_any", aggregate_uuids), find)


def may_be_outside(hosts: Hosts, aggregate_uuids: frozenset[str]) -> Mask:
    """Return all trees but the simple ones that are in one of these aggregates."""

    def find(every: Hosts) -> Mask:
        return ~every.simple | every.index.memberships.where(
            lambda names: names.root.isdisjoint(aggregate_uuids), every.rows
        )

    return hosts.remembered(("may_be_outside", aggregate_uuids), find)


def may_use_tree(hosts: Hosts, provider_uuid: str) -> Mask:
    """Return the tree that a provider is in, and those that reach a sharing provider there."""
    provider = hosts.index.forest.providers.get(provider_uuid)
    root_uuid = provider.root_uuid if provider else None

    def find(every: Hosts) -> Mask:
        found = _reaches_any(every, lambda shared: shared.root_uuid == root_uuid)
        if root_uuid:
            found[every.index.rows[root_uuid]] = True
        return found

    return hosts.remembered(("may_use_tree", root_uuid), find)


def may_meet(hosts: Hosts, request: ResourceRequest) -> Mask:
    """Return the trees that pass every mask that applies to a request."""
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
    """Return the trees that reach a sharing provider which passes the test."""
    found = np.zeros(len(every.index.roots), np.bool_)
    for shared in filter(test, every.index.forest.sharing.values()):
        found |= every.reaches(shared)
    return found
