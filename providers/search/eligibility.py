"""Which providers may serve a request group, whatever the other groups take."""

from collections.abc import Iterable

from ..index.forest import Forest
from ..provider import Provider
from ..request.model import ResourceGroup


def meets_alone(forest: Forest, provider: Provider, group: ResourceGroup) -> bool:
    """Say whether a provider meets all of a group. It inherits nothing from its root."""
    return (
        fits(forest, provider, group.resources)
        and (not group.traits or group.traits.met_by(provider.traits))
        and (not group.aggregates or group.aggregates.met_by(provider.aggregates))
        and (group.in_tree is None or _in_tree(forest, provider, group.in_tree))
    )


def may_contribute(
    forest: Forest, root: Provider, provider: Provider, group: ResourceGroup
) -> bool:
    """Say whether a provider may serve a part of the unsuffixed group, for this root.

    Required traits are left out, since any one of the contributors may bring them.
    """
    own = provider.root_uuid == root.uuid
    if group.in_tree is not None and not (own and _in_tree(forest, provider, group.in_tree)):
        return False
    if not group.traits.forbidden.isdisjoint(provider.traits):
        return False
    constraints = group.aggregates
    # A root's aggregates span its tree. A sharing provider outside it must be a member itself.
    return not constraints or (
        constraints.forbidden.isdisjoint(root.aggregates)
        and constraints.forbidden.isdisjoint(provider.aggregates)
        and (
            constraints.met_by(provider.aggregates) or (own and constraints.met_by(root.aggregates))
        )
    )


def fits(forest: Forest, provider: Provider, resources: Iterable[tuple[str, int]]) -> bool:
    """Say whether a provider can give each of these amounts on top of its usage."""
    usage = forest.usages.get(provider.uuid)
    used = usage.used if usage else {}
    for name, amount in resources:
        inventory = provider.inventories.get(name)
        if inventory is None or not inventory.fits(amount, used.get(name, 0)):
            return False
    return True


def _in_tree(forest: Forest, provider: Provider, member_uuid: str) -> bool:
    member = forest.providers.get(member_uuid)
    return member is not None and member.root_uuid == provider.root_uuid
