"""The ProviderTree: a driver's editable copy of the providers that it reports."""

import contextlib
import uuid as uuids
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..objects.errors import InvalidProvider
from .inventory import MAX_AMOUNT, Allocations, Inventory
from .names import check_name, check_resource_class, check_trait, check_uuid
from .provider import Provider

NODE_TRAIT = "COMPUTE_NODE"  # on the root of every node's tree


class ProviderTree:
    """One or more trees of providers. Every method takes a provider's name or its UUID."""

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

    def data(self, name_or_uuid: str) -> Provider:
        """Return a provider as it stands. Later edits do not change what was returned."""
        if not self.exists(name_or_uuid):
            raise InvalidProvider(f'There is no provider "{name_or_uuid}" in the tree.')
        return self._providers.get(name_or_uuid) or self._providers[self._uuids[name_or_uuid]]

    def new_root(self, name: str, uuid: str | None = None) -> str:
        """Add a provider with no parent, and return its UUID."""
        return self._add(name, uuid, parent=None)

    def new_child(self, name: str, parent: str, uuid: str | None = None) -> str:
        """Add a provider under another, and return its UUID."""
        if parent in (name, uuid):
            raise InvalidProvider(f'Provider "{name}" cannot be its own parent.')
        return self._add(name, uuid, self.data(parent))

    def remove(self, name_or_uuid: str) -> None:
        """Remove a provider, and everything under it."""
        doomed = [self.data(name_or_uuid)]
        self._children[doomed[0].parent_uuid].remove(doomed[0].uuid)
        for provider in doomed:
            doomed.extend(self._providers[uuid] for uuid in self._children.pop(provider.uuid, ()))
            del self._providers[provider.uuid], self._uuids[provider.name]

    def update_inventory(
        self, name_or_uuid: str, inventory: Mapping[str, Inventory | Mapping[str, Any]]
    ) -> None:
        """Replace a provider's whole inventory. A mapping holds an Inventory's fields."""
        inventories = {}
        for name, figures in inventory.items():
            with _blaming(name_or_uuid, f"inventory of {name}"):
                record = figures if isinstance(figures, Inventory) else Inventory(**figures)
                inventories[check_resource_class(name)] = record
        self._edit(name_or_uuid, inventories=inventories)

    def add_traits(self, name_or_uuid: str, *traits: str) -> None:
        with _blaming(name_or_uuid, "traits"):
            added = {check_trait(trait) for trait in traits}
        self._edit(name_or_uuid, traits=self.data(name_or_uuid).traits | added)

    def remove_traits(self, name_or_uuid: str, *traits: str) -> None:
        self._edit(name_or_uuid, traits=self.data(name_or_uuid).traits.difference(traits))

    def add_aggregates(self, name_or_uuid: str, *aggregates: str) -> None:
        with _blaming(name_or_uuid, "aggregates"):
            added = {check_uuid(aggregate) for aggregate in aggregates}
        self._edit(name_or_uuid, aggregates=self.data(name_or_uuid).aggregates | added)

    def remove_aggregates(self, name_or_uuid: str, *aggregates: str) -> None:
        removed = {aggregate.lower() for aggregate in aggregates}
        self._edit(name_or_uuid, aggregates=self.data(name_or_uuid).aggregates - removed)

    def _add(self, name: str, uuid: str | None, parent: Provider | None) -> str:
        with _blaming(name, "identity"):
            name, uuid = check_name(name), check_uuid(uuid or str(uuids.uuid4()))
        for taken in (name, uuid):
            if self.exists(taken):
                raise InvalidProvider(f'Provider "{name}": "{taken}" is in the tree already.')
        root_uuid, parent_uuid = (parent.root_uuid, parent.uuid) if parent else (uuid, None)
        generation = self._read[uuid].generation if uuid in self._read else 0
        self._providers[uuid] = Provider(uuid, name, root_uuid, parent_uuid, generation=generation)
        self._uuids[name] = uuid
        self._children[parent_uuid].add(uuid)
        return uuid

    def _edit(self, name_or_uuid: str, **fields: Any) -> None:
        provider = self.data(name_or_uuid)
        self._providers[provider.uuid] = replace(provider, **fields)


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
class Refusal:
    """Why a node's edit was not stored. A stale one may be made again, from a fresh read."""

    node: str
    reason: str
    stale: bool = False


def check_allocations(allocations: Allocations) -> None:
    if not allocations or not all(allocations.values()):
        raise ValueError("an allocation cannot be empty.")
    for uuid, resources in allocations.items():
        check_uuid(uuid)
        for name, amount in resources.items():
            check_resource_class(name)
            if type(amount) is not int or not 1 <= amount <= MAX_AMOUNT:
                raise ValueError(f"{name} on {uuid} must be from 1 to {MAX_AMOUNT}: {amount!r}")


def check_provider(provider: Provider) -> None:
    """Hold a provider that came from elsewhere to the rules that a ProviderTree applies."""
    with _blaming(provider.name[:64], "as reported"):
        check_name(provider.name)
        for uuid in (provider.uuid, provider.root_uuid, *provider.aggregates):
            if check_uuid(uuid) != uuid:
                raise ValueError(f"{uuid} is not in lower case.")
        for name in provider.inventories:
            check_resource_class(name)
        for trait in provider.traits:
            check_trait(trait)


@contextlib.contextmanager
def _blaming(provider: str, part: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise InvalidProvider(f'Provider "{provider}", {part}: {error}') from None
