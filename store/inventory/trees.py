"""Storing provider trees: the checks that every edit of one has to pass."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ...objects.errors import Conflict, InvalidProvider, NotFound, StaleGeneration
from ...providers.host import Host
from ...providers.provider import Provider
from ...providers.tree import NODE_TRAIT
from ..engine.unit_of_work import Prefetch, UnitOfWork


@dataclass(frozen=True, slots=True)
class ReadTrees:
    """Look up every provider of a host."""

    host_uuid: str

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.host_trees.add(self.host_uuid)

    def apply(self, unit: UnitOfWork) -> list[Provider]:
        known_host(unit, self.host_uuid)
        return unit.providers.where("host_uuid", self.host_uuid)


@dataclass(frozen=True, slots=True)
class UpdateTrees:
    """Store the differences that an agent reports. One stale generation refuses them all."""

    host_uuid: str
    changed: Sequence[Provider]
    removed: Mapping[str, int]  # generations, by UUID

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.host_trees.add(self.host_uuid)
        prefetch.trees.update(self.removed, (provider.uuid for provider in self.changed))
        prefetch.provider_names.update(provider.name for provider in self.changed)
        prefetch.details.update(self.removed)

    def apply(self, unit: UnitOfWork) -> None:
        host = known_host(unit, self.host_uuid)
        changed, removed = checked_edits(unit, host, self.changed, self.removed)
        roots = roots_of(unit, (*changed, *removed))
        for provider in removed:
            remove_provider(unit, provider)
        for provider in changed:
            put_provider(unit, provider)
        check_trees(unit, roots)


def checked_edits(
    unit: UnitOfWork, host: Host, changed: Iterable[Provider], removed: Mapping[str, int]
) -> tuple[list[Provider], list[Provider]]:
    """Check that a host may make these edits. Return the providers to put, and those to remove."""
    to_remove = [stored for stored in map(unit.providers.get, removed) if stored]
    for stored in to_remove:
        _check_may_edit(stored, host, removed[stored.uuid])
    return [_as_stored(unit, host, provider, removed) for provider in changed], to_remove


def roots_of(unit: UnitOfWork, providers: Sequence[Provider]) -> set[str]:
    """Return the roots that providers name, and those that they are stored under."""
    stored = filter(None, (unit.providers.get(provider.uuid) for provider in providers))
    return {provider.root_uuid for provider in (*providers, *stored)}


def check_trees(unit: UnitOfWork, root_uuids: Iterable[str]) -> None:
    """Check the ancestry of every provider under these roots."""
    for uuid in root_uuids:
        check_ancestry(unit, unit.providers.where("root_uuid", uuid))


def known_host(unit: UnitOfWork, host_uuid: str) -> Host:
    """Return a host, or raise ``NotFound``."""
    if (host := unit.hosts.get(host_uuid)) is None:
        raise NotFound(f"The host {host_uuid} is not registered.")
    return host


def put_provider(unit: UnitOfWork, provider: Provider) -> None:
    """Add or replace a provider, raising its generation if anything in it changed."""
    namesake = unit.providers.first("name", provider.name)
    if namesake and namesake.uuid != provider.uuid:
        raise Conflict(f'The name "{provider.name}" belongs to the provider {namesake.uuid}.')
    used = unit.usage(provider.uuid).used
    if lost := sorted(used.keys() - provider.inventories.keys()):
        raise Conflict(f'"{provider.name}" cannot lose its {lost[0]}, which has allocations.')
    stored = unit.providers.get(provider.uuid)
    if stored is None:
        # A writer that believes the provider is new offers generation 0, which must not match.
        unit.providers.put(replace(provider, generation=1))
    elif replace(provider, generation=stored.generation) != stored:
        if used and provider.root_uuid != stored.root_uuid:
            raise Conflict(f'"{provider.name}" has allocations, so it cannot change trees.')
        unit.providers.put(replace(provider, generation=stored.generation + 1))


def remove_provider(unit: UnitOfWork, provider: Provider) -> None:
    """Remove a provider with its usage and details, unless it has allocations."""
    if unit.usage(provider.uuid).used:
        raise Conflict(f'"{provider.name}" cannot be removed: it has allocations.')
    unit.providers.delete(provider.uuid)
    unit.usages.delete(provider.uuid)
    unit.details.delete(provider.uuid)


def check_ancestry(unit: UnitOfWork, providers: Iterable[Provider]) -> None:
    """Check that each provider's parents lead, without a cycle, to the root that it names."""
    for provider in providers:
        seen, top = {provider.uuid}, provider
        while top.parent_uuid is not None:
            parent = unit.providers.get(top.parent_uuid)
            if parent is None or parent.host_uuid != provider.host_uuid:
                raise InvalidProvider(f'The parent of "{top.name}" is not in its tree.')
            if parent.uuid in seen:
                raise InvalidProvider(f'"{parent.name}" is its own ancestor.')
            seen.add(parent.uuid)
            top = parent
        if top.uuid != provider.root_uuid:
            raise InvalidProvider(f'"{provider.name}" is not under the root that it names.')


def _as_stored(
    unit: UnitOfWork, host: Host, provider: Provider, removed: Collection[str]
) -> Provider:
    """Check a provider that a host reports, and return it with the owner that it is to have."""
    if stored := unit.providers.get(provider.uuid):
        _check_may_edit(stored, host, provider.generation)
        if stored.host_uuid is None:  # its driver saw it as a lone root, which it may not be
            root, parent = stored.root_uuid, stored.parent_uuid
            return replace(provider, host_uuid=None, root_uuid=root, parent_uuid=parent)
    elif provider.generation:
        raise StaleGeneration(f'"{provider.name}" has been removed.')
    elif provider.parent_uuid is None:
        if provider.is_pool and NODE_TRAIT not in provider.traits:
            namesake = unit.providers.first("name", provider.name)
            if namesake and _is_hostless_sharing(namesake) and namesake.uuid not in removed:
                raise StaleGeneration(f'The pool "{provider.name}" has been made already.')
            return replace(provider, host_uuid=None)
        provider = replace(provider, aggregates=provider.aggregates | host.aggregates)
    return replace(provider, host_uuid=host.uuid)


def _is_hostless_sharing(provider: Provider) -> bool:
    """Return whether this is a sharing provider outside hosts' trees, which any driver may edit."""
    return provider.host_uuid is None and provider.is_pool


def _check_may_edit(stored: Provider, host: Host, generation: int) -> None:
    if stored.host_uuid != host.uuid and not _is_hostless_sharing(stored):
        raise Conflict(f'The provider "{stored.name}" does not belong to "{host.name}".')
    if stored.generation != generation:
        raise StaleGeneration(
            f'"{stored.name}" is at generation {stored.generation}, not {generation}.'
        )
