"""Which providers may serve a demand, whatever the other demands take."""

from collections.abc import Iterable

from ..index.forest import Forest
from ..provider import Provider
from ..request.model import ResourceGroup


def meets_alone(forest: Forest, provider: Provider, demand: ResourceGroup) -> bool:
    """Say whether a provider meets all of a demand. It inherits nothing from its root."""
    return (
        fits(forest, provider, demand.resources)
        and (not demand.traits or demand.traits.met_by(provider.traits))
        and (not demand.aggregates or demand.aggregates.met_by(provider.aggregates))
        and (demand.in_tree is None or _in_tree(forest, provider, demand.in_tree))
    )


def may_contribute(
    forest: Forest, root: Provider, provider: Provider, demand: ResourceGroup
) -> bool:
    """Say whether a provider may serve a part of the unsuffixed demand, for this root.

    Required traits are left out, since any one of the contributors may bring them.
    """
    own = provider.root_uuid == root.uuid
    if demand.in_tree is not None and not (own and _in_tree(forest, provider, demand.in_tree)):
        return False
    if not demand.traits.forbidden.isdisjoint(provider.traits):
        return False
    terms = demand.aggregates
    # A root's aggregates span its tree. A pool outside it has to be a member in its own right.
    return not terms or (
        terms.forbidden.isdisjoint(root.aggregates)
        and terms.forbidden.isdisjoint(provider.aggregates)
        and (terms.met_by(provider.aggregates) or (own and terms.met_by(root.aggregates)))
    )


def fits(forest: Forest, provider: Provider, resources: Iterable[tuple[str, int]]) -> bool:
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
