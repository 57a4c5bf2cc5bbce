"""The claims of a server that is moving.

The migration holds all that the server had, and the server claims its destination. What is on a
sharing provider that both ends use stays with the migration, so there the server holds only the
amount that it grows by. ``Migration.pooled`` records what it is to have there in the end.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ...objects.errors import ClaimRefused
from ...providers.provider import Allocations, Provider, Resources
from ...providers.request.model import Candidate, ResourceRequest
from ...store.allocations import ledger
from ...store.engine.unit_of_work import Prefetch, UnitOfWork
from ...store.records import INSTANCE, MIGRATION, Consumer, Migration


@dataclass(frozen=True, slots=True)
class FindKeptSharingProviders:
    """Finds, by resource class, the sharing providers on which a server's resources can stay."""

    server_uuid: str
    request: ResourceRequest

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.servers.add(self.server_uuid)

    def apply(self, unit: UnitOfWork) -> dict[str, Provider]:
        operation = unit.operations.get(self.server_uuid)
        migration = unit.migrations.get(operation.uuid) if operation else None
        if migration is None:
            return {}
        held, totals, kept = _shared_at_source(unit, migration), self.request.totals(), {}
        for group in self.request.groups:
            for name, amount in group.resources if not group.suffix else ():
                provider = _only_provider_of(unit, held, name)
                if (
                    provider
                    and amount == totals[name]
                    and group.traits.forbidden.isdisjoint(provider.traits)
                    and _can_resize(unit, provider, name, held[provider.uuid][name], amount)
                ):
                    kept[name] = provider
        return kept


def hand_to_migration(unit: UnitOfWork, migration: Migration) -> None:
    """Make the migration the consumer of all that the server holds."""
    held = unit.consumers[migration.server_uuid]
    _transfer(unit, held, uuid=migration.uuid, kind=MIGRATION, key=migration.server_uuid)


def hand_back(unit: UnitOfWork, migration: Migration) -> None:
    """Free the destination, and give the server what it had."""
    ledger.release(unit, migration.server_uuid)
    if held := unit.consumers.get(migration.uuid):
        _transfer(unit, held, uuid=migration.server_uuid, kind=INSTANCE, key=None)


def release_source(unit: UnitOfWork, migration: Migration) -> None:
    """Free the source. What was kept on sharing providers becomes the server's."""
    ledger.release(unit, migration.uuid)
    if held := unit.consumers.get(migration.server_uuid):
        shared = {u: r for u, r in migration.pooled.items() if unit.providers.get(u)}
        whole = ledger.overlaid(held.allocations, shared)
        ledger.allocate(unit, replace(held, allocations=whole), check=False)


def claim_destination(
    unit: UnitOfWork,
    migration: Migration,
    consumer: Consumer,
    candidate: Candidate,
    totals: Resources,
) -> Allocations:
    """Claim a candidate. Return what the server is to have on the sharing providers it keeps."""
    at_source = _shared_at_source(unit, migration)
    wanted = _completed(unit, candidate, totals, at_source)
    shared = _select(wanted, at_source, inside=True)
    own = _select(wanted, at_source, inside=False)
    ledger.allocate(unit, replace(consumer, allocations=own))
    for uuid, resources in shared.items():
        for name, amount in resources.items():
            provider, held = unit.providers[uuid], at_source[uuid][name]
            if not _can_resize(unit, provider, name, held, amount):
                raise ClaimRefused(
                    f'"{provider.name}" cannot give {amount} {name} in place of {held}.'
                )
            if amount > held:
                own = ledger.overlaid(own, {uuid: {name: amount - held}})
    ledger.allocate(unit, replace(consumer, allocations=own), check=False)
    return shared


def _completed(
    unit: UnitOfWork, candidate: Candidate, totals: Resources, at_source: Allocations
) -> Allocations:
    """Add the classes that the scheduler was not asked for, as they stay on a sharing provider."""
    wanted, node = candidate.allocations, unit.providers[candidate.root_uuid]
    claimed = {name for held in wanted.values() for name in held}
    if "PCPU" in claimed:  # a pinned guest holds that in place of its VCPU
        claimed.add("VCPU")
    for name in totals.keys() - claimed:
        provider = _only_provider_of(unit, at_source, name)
        if provider is None or provider.aggregates.isdisjoint(node.aggregates):
            raise ClaimRefused(f'"{node.name}" does not reach the server\'s {name}.')
        wanted = ledger.overlaid(wanted, {provider.uuid: {name: totals[name]}})
    return wanted


def _select(allocations: Allocations, other: Allocations, *, inside: bool) -> Allocations:
    """Return the amounts whose provider and class are in ``other``, or those whose are not."""
    parts = {
        uuid: {name: n for name, n in resources.items() if (name in other.get(uuid, ())) == inside}
        for uuid, resources in allocations.items()
    }
    return {uuid: resources for uuid, resources in parts.items() if resources}


def _shared_at_source(unit: UnitOfWork, migration: Migration) -> Mapping[str, Resources]:
    held = unit.consumers.get(migration.uuid)
    return {
        uuid: resources
        for uuid, resources in (held.allocations.items() if held else ())
        if unit.providers[uuid].is_pool
    }


def _only_provider_of(
    unit: UnitOfWork, shared: Allocations, resource_class: str
) -> Provider | None:
    """Return the sharing provider of a class, if there is just one and it is in an aggregate."""
    providers = [unit.providers[uuid] for uuid, held in shared.items() if resource_class in held]
    return providers[0] if len(providers) == 1 and providers[0].aggregates else None


def _can_resize(unit: UnitOfWork, provider: Provider, name: str, held: int, wanted: int) -> bool:
    """Return whether an allocation can change in place from ``held`` to ``wanted``."""
    if wanted == held:
        return True
    inventory, used = provider.inventories[name], unit.usage(provider.uuid).used.get(name, 0)
    return inventory.allows_size(wanted) if wanted < held else inventory.fits(wanted, used - held)


def _transfer(unit: UnitOfWork, held: Consumer, *, uuid: str, kind: str, key: str | None) -> None:
    """Give a consumer's allocations to another consumer, without checking capacity."""
    ledger.release(unit, held.uuid)
    renamed = replace(held, uuid=uuid, type=kind, claim_key=key, choices=())
    ledger.allocate(unit, renamed, check=False)
