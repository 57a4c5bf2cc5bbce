"""An operator's changes to one provider. Messages keep the phrases that clients match on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import os_resource_classes

from ...objects.errors import Conflict, InvalidRequest, NotFound, StaleGeneration
from ...providers.provider import Inventory, Provider
from ..allocations import ledger
from ..engine.unit_of_work import Prefetch, UnitOfWork
from ..inventory.trees import put_provider, remove_provider
from .errors import InventoryInUse, NameTaken, ProviderHasChildren, ProviderInUse
from .generations import ProviderWithUsage, counted, with_roots


def no_such_provider(uuid: str, purpose: str = "") -> NotFound:
    """Return Placement's error for a provider that does not exist."""
    return NotFound(f"No resource provider with uuid {uuid[:64]} found{purpose}.")


@dataclass(frozen=True, slots=True)
class CreateProvider:
    """Add a provider with no inventory, as a root or under a parent."""

    uuid: str
    name: str
    parent_uuid: str | None = None

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.providers.update(filter(None, (self.uuid, self.parent_uuid)))
        prefetch.provider_names.add(self.name)

    def apply(self, unit: UnitOfWork) -> ProviderWithUsage:
        provider = Provider(self.uuid, self.name, self.uuid)
        if self.parent_uuid:
            refusal = f'Unable to create resource provider "{self.name}", {self.uuid}'
            if self.parent_uuid == self.uuid:
                raise InvalidRequest(f"{refusal}: parent provider UUID cannot be same as UUID.")
            parent = _parent(unit, self.parent_uuid, refusal)
            provider = replace(
                provider,
                parent_uuid=parent.uuid,
                root_uuid=parent.root_uuid,
                host_uuid=parent.host_uuid,
            )
        if unit.providers.get(self.uuid):
            raise NameTaken(f"Conflicting resource provider uuid: {self.uuid} already exists.")
        _check_name_is_free(unit, provider)
        put_provider(unit, provider)
        return ProviderWithUsage.of(unit, self.uuid)


@dataclass(frozen=True, slots=True)
class EditProvider:
    """Change a provider's inventories, traits or aggregates."""

    uuid: str
    edit: Callable[[Provider], Provider]
    generation: int | None = None  # the one that the caller read, if it said
    steps: int | None = 1  # how far the generation rises; with None, by one if anything changed

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.providers.add(self.uuid)

    def apply(self, unit: UnitOfWork) -> ProviderWithUsage:
        before = _existing(unit, self.uuid)
        if self.generation is not None:
            before.expect(self.generation)
        edited = self.edit(before.provider)
        check_nothing_used_is_lost(before, edited.inventories)
        steps = int(edited != before.provider) if self.steps is None else self.steps
        with counted(unit, [self.uuid], {self.uuid: steps}):
            put_provider(unit, edited)
        return ProviderWithUsage.of(unit, self.uuid)


@dataclass(frozen=True, slots=True)
class ParentChange:
    """The parent that a provider is to have, and whether it may leave its present one."""

    parent_uuid: str | None
    may_leave_parent: bool
    tree: frozenset[str]  # the provider's tree as last seen, whose consumers have to be fetched


@dataclass(frozen=True, slots=True)
class UpdateProvider:
    """Rename a provider, and perhaps move it, with all that is below it."""

    uuid: str
    name: str
    parent_change: ParentChange | None = None

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.trees.add(self.uuid)
        prefetch.provider_names.add(self.name)
        if self.parent_change:
            prefetch.providers.update(filter(None, [self.parent_change.parent_uuid]))
            prefetch.consumers_on.update(self.parent_change.tree)

    def apply(self, unit: UnitOfWork) -> ProviderWithUsage:
        provider = _existing(unit, self.uuid).provider
        if self.parent_change and self.parent_change.parent_uuid != provider.parent_uuid:
            self._move(unit, provider, self.parent_change)
        if self.name != provider.name:
            _check_is_no_node(provider, "renamed")
            renamed = replace(unit.providers[self.uuid], name=self.name)
            _check_name_is_free(unit, renamed)
            with counted(unit, [self.uuid], {}):
                put_provider(unit, renamed)
        return ProviderWithUsage.of(unit, self.uuid)

    def _move(self, unit: UnitOfWork, top: Provider, parent_change: ParentChange) -> None:
        refusal = f"Unable to save resource provider {self.uuid}"
        parent = (
            _parent(unit, parent_change.parent_uuid, refusal) if parent_change.parent_uuid else None
        )
        if top.parent_uuid and not parent_change.may_leave_parent:
            move = "re-parenting" if parent else "un-parenting"
            raise InvalidRequest(
                f"{refusal}: {move} a provider is not currently allowed. Use microversion 1.37."
            )
        moving = _subtree(unit, top)
        if parent and parent.uuid in moving:
            raise InvalidRequest(f"{refusal}: creating loop in the provider tree is not allowed.")
        _check_is_no_node(top, "given a parent")
        root_uuid, host_uuid = (parent.root_uuid, parent.host_uuid) if parent else (top.uuid, None)

        used = {uuid for uuid in moving if unit.usage(uuid).used and root_uuid != top.root_uuid}
        if used and (host_uuid or top.host_uuid):
            raise ProviderInUse(
                f"{refusal}: while it or a provider below it has allocations, it cannot enter or "
                "leave a host's tree."
            )
        if not used <= parent_change.tree:
            raise StaleGeneration(f"{refusal}: its tree has just changed. Try again.")

        # Each root counts the consumers in its tree, so they are taken off and put back.
        holders = [c for c in unit.consumers if not used.isdisjoint(c.allocations)]
        held = (uuid for consumer in holders for uuid in consumer.allocations)
        with counted(unit, with_roots(unit, {*moving, *held, root_uuid}), {}):
            for consumer in holders:
                ledger.release(unit, consumer.uuid)
            moving[top.uuid] = replace(top, parent_uuid=parent_change.parent_uuid)
            for provider in moving.values():
                put_provider(unit, replace(provider, root_uuid=root_uuid, host_uuid=host_uuid))
            for consumer in holders:
                ledger.allocate(unit, consumer, check=False)


@dataclass(frozen=True, slots=True)
class DeleteProvider:
    """Delete a provider that has no children and no allocations."""

    uuid: str

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.trees.add(self.uuid)

    def apply(self, unit: UnitOfWork) -> None:
        if (provider := unit.providers.get(self.uuid)) is None:
            raise no_such_provider(self.uuid, " for delete")
        if unit.providers.first("parent_uuid", self.uuid):
            raise ProviderHasChildren(
                f"Unable to delete parent resource provider {self.uuid}: "
                "It has child resource providers."
            )
        if unit.usage(self.uuid).used:
            raise ProviderInUse(
                f"Unable to delete resource provider {self.uuid}: "
                "Resource provider has allocations."
            )
        remove_provider(unit, provider)


def check_nothing_used_is_lost(
    current: ProviderWithUsage, inventories: Mapping[str, Inventory]
) -> None:
    """Raise ``InventoryInUse`` if new inventories lack a class that has allocations."""
    if lost := current.usage.used.keys() - inventories.keys():
        standard = [name for name in os_resource_classes.STANDARDS if name in lost]
        names = ", ".join([*standard, *sorted(lost.difference(standard))])
        raise InventoryInUse(
            f"Inventory for '{names}' on resource provider '{current.provider.uuid}' in use. "
            "Remove its allocations first."
        )


def _existing(unit: UnitOfWork, uuid: str) -> ProviderWithUsage:
    if unit.providers.get(uuid) is None:
        raise no_such_provider(uuid)
    return ProviderWithUsage.of(unit, uuid)


def _parent(unit: UnitOfWork, uuid: str, refusal: str) -> Provider:
    if (parent := unit.providers.get(uuid)) is None:
        raise InvalidRequest(f"{refusal}: parent provider UUID does not exist ({uuid}).")
    return parent


def _subtree(unit: UnitOfWork, top: Provider) -> dict[str, Provider]:
    found = [top]
    for provider in found:
        found.extend(unit.providers.where("parent_uuid", provider.uuid))
    return {provider.uuid: provider for provider in found}


def _check_name_is_free(unit: UnitOfWork, provider: Provider) -> None:
    if unit.providers.first("name", provider.name):
        raise NameTaken(f"Conflicting resource provider name: {provider.name} already exists.")


def _check_is_no_node(provider: Provider, change: str) -> None:
    if provider.host_uuid and provider.parent_uuid is None:
        raise Conflict(
            f'"{provider.name}" cannot be {change}: it is a compute node, which its agent '
            "finds as a root of that name."
        )
