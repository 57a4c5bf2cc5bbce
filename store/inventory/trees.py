"""Storing provider trees: the checks that every edit of one has to pass."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ...objects.errors import Conflict, InvalidProvider, NotFound, StaleGeneration
from ...providers.host import Host
from ...providers.provider import Provider
from ...providers.tree import NODE_TRAIT
from ..engine.unit_of_work import Books, Needs


@dataclass(frozen=True, slots=True)
class ReadTrees:
    """Look up every provider of a host."""

    host_uuid: str

    def declare(self, needs: Needs) -> None:
        needs.host_trees.add(self.host_uuid)

    def apply(self, books: Books) -> list[Provider]:
        known_host(books, self.host_uuid)
        return books.providers.where("host_uuid", self.host_uuid)


@dataclass(frozen=True, slots=True)
class UpdateTrees:
    """Store the differences that an agent reports. One stale generation refuses them all."""

    host_uuid: str
    changed: Sequence[Provider]
    removed: Mapping[str, int]  # generations, by UUID

    def declare(self, needs: Needs) -> None:
        needs.host_trees.add(self.host_uuid)
        needs.trees.update(self.removed, (provider.uuid for provider in self.changed))
        needs.provider_names.update(provider.name for provider in self.changed)

    def apply(self, books: Books) -> None:
        host = known_host(books, self.host_uuid)
        changed, removed = vetted(books, host, self.changed, self.removed)
        roots = roots_of(books, (*changed, *removed))
        for provider in removed:
            remove_provider(books, provider)
        for provider in changed:
            put_provider(books, provider)
        check_trees(books, roots)


def vetted(
    books: Books, host: Host, changed: Iterable[Provider], removed: Mapping[str, int]
) -> tuple[list[Provider], list[Provider]]:
    """Check that a host may make these edits. Return the providers to put, and those to remove."""
    doomed = [stored for stored in map(books.providers.get, removed) if stored]
    for stored in doomed:
        _check_claim_to(stored, host, removed[stored.uuid])
    return [_as_stored(books, host, provider, removed) for provider in changed], doomed


def roots_of(books: Books, providers: Sequence[Provider]) -> set[str]:
    """Return the roots that providers name, and those that they are stored under."""
    stored = filter(None, (books.providers.get(provider.uuid) for provider in providers))
    return {provider.root_uuid for provider in (*providers, *stored)}


def check_trees(books: Books, root_uuids: Iterable[str]) -> None:
    for uuid in root_uuids:
        check_ancestry(books, books.providers.where("root_uuid", uuid))


def known_host(books: Books, host_uuid: str) -> Host:
    if (host := books.hosts.get(host_uuid)) is None:
        raise NotFound(f"The host {host_uuid} is not registered.")
    return host


def put_provider(books: Books, provider: Provider) -> None:
    """Add or replace a provider, raising its generation if anything in it changed."""
    namesake = books.providers.first("name", provider.name)
    if namesake and namesake.uuid != provider.uuid:
        raise Conflict(f'The name "{provider.name}" belongs to the provider {namesake.uuid}.')
    used = books.usage(provider.uuid).used
    if lost := sorted(used.keys() - provider.inventories.keys()):
        raise Conflict(f'"{provider.name}" cannot lose its {lost[0]}, which has allocations.')
    stored = books.providers.get(provider.uuid)
    if stored is None:
        # A writer that believes the provider is new offers generation 0, which must not match.
        books.providers.put(replace(provider, generation=1))
    elif replace(provider, generation=stored.generation) != stored:
        if used and provider.root_uuid != stored.root_uuid:
            raise Conflict(f'"{provider.name}" has allocations, so it cannot change trees.')
        books.providers.put(replace(provider, generation=stored.generation + 1))


def remove_provider(books: Books, provider: Provider) -> None:
    if books.usage(provider.uuid).used:
        raise Conflict(f'"{provider.name}" cannot be removed: it has allocations.')
    books.providers.delete(provider.uuid)
    books.usages.delete(provider.uuid)


def check_ancestry(books: Books, providers: Iterable[Provider]) -> None:
    """Each provider's parents must lead, without a cycle, to the root that it names."""
    for provider in providers:
        seen, top = {provider.uuid}, provider
        while top.parent_uuid is not None:
            parent = books.providers.get(top.parent_uuid)
            if parent is None or parent.host_uuid != provider.host_uuid:
                raise InvalidProvider(f'The parent of "{top.name}" is not in its tree.')
            if parent.uuid in seen:
                raise InvalidProvider(f'"{parent.name}" is its own ancestor.')
            seen.add(parent.uuid)
            top = parent
        if top.uuid != provider.root_uuid:
            raise InvalidProvider(f'"{provider.name}" is not under the root that it names.')


def _as_stored(books: Books, host: Host, provider: Provider, removed: Collection[str]) -> Provider:
    if stored := books.providers.get(provider.uuid):
        _check_claim_to(stored, host, provider.generation)
        if stored.host_uuid is None:  # its driver saw it as a lone root, which it may not be
            root, parent = stored.root_uuid, stored.parent_uuid
            return replace(provider, host_uuid=None, root_uuid=root, parent_uuid=parent)
    elif provider.generation:
        raise StaleGeneration(f'"{provider.name}" has been removed.')
    elif provider.parent_uuid is None:
        if provider.is_pool and NODE_TRAIT not in provider.traits:
            rival = books.providers.first("name", provider.name)
            if rival and _is_free_pool(rival) and rival.uuid not in removed:
                raise StaleGeneration(f'The pool "{provider.name}" has been made already.')
            return replace(provider, host_uuid=None)
        provider = replace(provider, aggregates=provider.aggregates | host.aggregates)
    return replace(provider, host_uuid=host.uuid)


def _is_free_pool(provider: Provider) -> bool:
    """Any host's driver may edit a pool that is in no host's tree."""
    return provider.host_uuid is None and provider.is_pool


def _check_claim_to(stored: Provider, host: Host, generation: int) -> None:
    if stored.host_uuid != host.uuid and not _is_free_pool(stored):
        raise Conflict(f'The provider "{stored.name}" does not belong to "{host.name}".')
    if stored.generation != generation:
        raise StaleGeneration(
            f'"{stored.name}" is at generation {stored.generation}, not {generation}.'
        )
