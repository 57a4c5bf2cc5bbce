"""The ProviderTree: a driver's editable copy of the providers that it reports."""

import contextlib
import uuid as uuids
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..objects.errors import InvalidProvider
from .names import check_name, check_resource_class, check_trait, check_uuid
from .provider import MAX_AMOUNT, Allocations, Inventory, Provider, ProviderData

NODE_TRAIT = "COMPUTE_NODE"  # on the root of every node's tree


class BadProvider(InvalidProvider, ValueError):
    """An invalid edit of a ProviderTree. It is a ValueError, as Nova's drivers expect."""


class ProviderTree:
    """One or more trees of providers. Every method takes a provider's name or its UUID.

    The ``generation`` arguments are there for Nova's drivers. Only the store counts generations.
    """

    def __init__(self, providers: Iterable[Provider] = ()) -> None:
        self._read = {provider.uuid: provider for provider in providers}
        self._providers = dict(self._read)
        self._uuids = {provider.name: uuid for uuid, provider in self._read.items()}
        self._children: defaultdict[str | None, set[str]] = defaultdict(set)
        for uuid, provider in self._read.items():
            self._children[provider.parent_uuid].add(uuid)

    def __iter__(self) -> Iterator[Provider]:
        return iter(list(self._providers.values()))

    def exists(self, name_or_uuid: str) -> bool:
        return name_or_uuid in self._providers or name_or_uuid in self._uuids

    def data(self, name_or_uuid: str) -> ProviderData:
        """Return a copy of a provider as it stands."""
        return ProviderData.of(self._find(name_or_uuid))

    def get_provider_uuids(self, name_or_uuid: str | None = None) -> list[str]:
        """List a provider and all under it, or every provider. Parents come first."""
        uuids = [self._find(name_or_uuid).uuid] if name_or_uuid else sorted(self._children[None])
        for uuid in uuids:
            uuids.extend(sorted(self._children.get(uuid, ())))
        return uuids

    def get_provider_uuids_in_tree(self, name_or_uuid: str) -> list[str]:
        return self.get_provider_uuids(self._find(name_or_uuid).root_uuid)

    def has_inventory(self, name_or_uuid: str) -> bool:
        return bool(self._find(name_or_uuid).inventories)

    def has_traits(self, name_or_uuid: str, traits: Iterable[str]) -> bool:
        return self._find(name_or_uuid).traits.issuperset(traits)

    def in_aggregates(self, name_or_uuid: str, aggregates: Iterable[str]) -> bool:
        return self._find(name_or_uuid).aggregates.issuperset(map(str.lower, aggregates))

    def has_sharing_provider(self, resource_class: str) -> bool:
        return any(p.is_pool and resource_class in p.inventories for p in self)

    def new_root(self, name: str, uuid: str | None = None, generation: int | None = None) -> str:
        """Add a provider with no parent, and return its UUID."""
        return self._add(name, uuid, parent=None)

    def new_child(
        self, name: str, parent: str, uuid: str | None = None, generation: int | None = None
    ) -> str:
        """Add a provider under another, and return its UUID."""
        if parent in (name, uuid):
            raise BadProvider(f'Provider "{name}" cannot be its own parent.')
        return self._add(name, uuid, self._find(parent))

    def remove(self, name_or_uuid: str) -> None:
        """Remove a provider, and everything under it."""
        for uuid in reversed(self.get_provider_uuids(self._find(name_or_uuid).uuid)):
            provider = self._providers.pop(uuid)
            self._children[provider.parent_uuid].remove(uuid)
            del self._uuids[provider.name]

    def update_inventory(
        self,
        name_or_uuid: str,
        inventory: Mapping[str, Inventory | Mapping[str, Any]],
        generation: int | None = None,
    ) -> bool:
        """Replace a provider's whole inventory, and say whether that changed it.

        A mapping holds an Inventory's fields. A ratio or a reserve that it omits stays as it is.
        """
        present, inventories = self._find(name_or_uuid).inventories, {}
        for name, fields in inventory.items():
            with _as_bad_provider(name_or_uuid, f"inventory of {name}"):
                inventories[check_resource_class(name)] = _inventory_from(fields, present.get(name))
        return self._edit(name_or_uuid, "inventories", inventories)

    def update_traits(
        self, name_or_uuid: str, traits: Iterable[str], generation: int | None = None
    ) -> bool:
        """Replace all of a provider's traits, an operator's too."""
        with _as_bad_provider(name_or_uuid, "traits"):
            checked = frozenset(map(check_trait, traits))
        return self._edit(name_or_uuid, "traits", checked)

    def add_traits(self, name_or_uuid: str, *traits: str) -> None:
        with _as_bad_provider(name_or_uuid, "traits"):
            added = set(map(check_trait, traits))
        self._edit(name_or_uuid, "traits", self._find(name_or_uuid).traits | added)

    def remove_traits(self, name_or_uuid: str, *traits: str) -> None:
        self._edit(name_or_uuid, "traits", self._find(name_or_uuid).traits.difference(traits))

    def update_aggregates(
        self, name_or_uuid: str, aggregates: Iterable[str], generation: int | None = None
    ) -> bool:
        """Replace all of a provider's aggregates, an operator's too."""
        with _as_bad_provider(name_or_uuid, "aggregates"):
            checked = frozenset(map(check_uuid, aggregates))
        return self._edit(name_or_uuid, "aggregates", checked)

    def add_aggregates(self, name_or_uuid: str, *aggregates: str) -> None:
        self.update_aggregates(name_or_uuid, (*self._find(name_or_uuid).aggregates, *aggregates))

    def remove_aggregates(self, name_or_uuid: str, *aggregates: str) -> None:
        left = self._find(name_or_uuid).aggregates.difference(map(str.lower, aggregates))
        self._edit(name_or_uuid, "aggregates", left)

    def _find(self, name_or_uuid: str) -> Provider:
        if not self.exists(name_or_uuid):
            raise BadProvider(f'There is no provider "{name_or_uuid}" in the tree.')
        return self._providers.get(name_or_uuid) or self._providers[self._uuids[name_or_uuid]]

    def _add(self, name: str, uuid: str | None, parent: Provider | None) -> str:
        with _as_bad_provider(name, "identity"):
            name, uuid = check_name(name), check_uuid(uuid or str(uuids.uuid4()))
        for taken in (name, uuid):
            if self.exists(taken):
                raise BadProvider(f'Provider "{name}": "{taken}" is in the tree already.')
        root_uuid, parent_uuid = (parent.root_uuid, parent.uuid) if parent else (uuid, None)
        generation = self._read[uuid].generation if uuid in self._read else 0
        self._providers[uuid] = Provider(uuid, name, root_uuid, parent_uuid, generation=generation)
        self._uuids[name] = uuid
        self._children[parent_uuid].add(uuid)
        return uuid

    def _edit(self, name_or_uuid: str, part: str, value: Any) -> bool:
        provider = self._find(name_or_uuid)
        if is_new := bool(getattr(provider, part) != value):
            self._providers[provider.uuid] = replace(provider, **{part: value})
        return is_new


def _inventory_from(fields: Inventory | Mapping[str, Any], present: Inventory | None) -> Inventory:
    """Build an Inventory, keeping the present ratio and reserve unless the driver gives them.

    An operator may have set those two through the API.
    """
    if isinstance(fields, Inventory):
        return fields
    record = Inventory(**fields)
    if present and "allocation_ratio" not in fields:
        record = replace(record, allocation_ratio=present.allocation_ratio)
    if present and "reserved" not in fields:
        record = replace(record, reserved=min(present.reserved, record.total))
    return record


@dataclass(frozen=True, slots=True)
class TreeEdit:
    """How one node's tree is to change. Each provider is at the generation that was read."""

    node: str
    changed: Sequence[Provider]
    removed: Mapping[str, int]  # generations, by UUID
    # In a reshape, by consumer: all that was held when the driver was asked, and what it changed.
    held: Mapping[str, Allocations] | None = None
    moved: Mapping[str, Allocations] = field(default_factory=dict)

    @property
    def changes_anything(self) -> bool:
        return bool(self.changed or self.removed or self.moved)


@dataclass(frozen=True, slots=True)
class EditRefusal:
    """Why a node's edit was not stored. A stale one may be made again, from a fresh read."""

    node: str
    reason: str
    stale: bool = False


def check_allocations(allocations: Allocations) -> None:
    """Raise ValueError unless the allocations have valid UUIDs, classes and amounts."""
    if not allocations or not all(allocations.values()):
        raise ValueError("an allocation cannot be empty.")
    for uuid, resources in allocations.items():
        check_uuid(uuid)
        for name, amount in resources.items():
            check_resource_class(name)
            if type(amount) is not int or not 1 <= amount <= MAX_AMOUNT:
                raise ValueError(f"{name} on {uuid} must be from 1 to {MAX_AMOUNT}: {amount!r}")


def check_provider(provider: Provider) -> None:
    """Apply a ProviderTree's checks to a provider that was built elsewhere."""
    with _as_bad_provider(provider.name[:64], "as reported"):
        check_name(provider.name)
        for uuid in (provider.uuid, provider.root_uuid, *provider.aggregates):
            if check_uuid(uuid) != uuid:
                raise ValueError(f"{uuid} is not in lower case.")
        for name in provider.inventories:
            check_resource_class(name)
        for trait in provider.traits:
            check_trait(trait)


@contextlib.contextmanager
def _as_bad_provider(provider: str, part: str) -> Iterator[None]:
    """Turn a failed check into a BadProvider that names the provider and the faulty part."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise BadProvider(f'Provider "{provider}", {part}: {error}') from None
