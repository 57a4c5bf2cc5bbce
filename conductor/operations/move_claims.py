"""The claims of a server that is moving.

The migration holds all that the server had, and the server claims its destination. A shared pool
that both ends use stays with the migration, so the server holds only what it grows by there.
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
class FindKeptPools:
    """Find the pools on which a server's resources can stay where they are, by resource class."""

    server_uuid: str
    request: ResourceRequest

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.servers.add(self.server_uuid)

    def apply(self, unit: UnitOfWork) -> dict[str, Provider]:
        operation = unit.operations.get(self.server_uuid)
        migration = unit.migrations.get(operation.uuid) if operation else None
        if migration is None:
            return {}
        held, totals, kept = _pooled_at_source(unit, migration), self.request.totals(), {}
        for demand in self.request.groups:
            for name, amount in demand.resources if not demand.suffix else ():
                pool = _only_pool_of(unit, held, name)
                if (
                    pool
                    and amount == totals[name]
                    and demand.traits.forbidden.isdisjoint(pool.traits)
                    and _may_become(unit, pool, name, held[pool.uuid][name], amount)
                ):
                    kept[name] = pool
        return kept


def hand_to_migration(unit: UnitOfWork, migration: Migration) -> None:
    held = unit.consumers[migration.server_uuid]
    _rename(unit, held, uuid=migration.uuid, kind=MIGRATION, key=migration.server_uuid)


def hand_back(unit: UnitOfWork, migration: Migration) -> None:
    """Free the destination, and give the server what it had."""
    ledger.release(unit, migration.server_uuid)
    if held := unit.consumers.get(migration.uuid):
        _rename(unit, held, uuid=migration.server_uuid, kind=INSTANCE, key=None)


def release_source(unit: UnitOfWork, migration: Migration) -> None:
    """Free the source. What was kept on pools becomes the server's."""
    ledger.release(unit, migration.uuid)
    if held := unit.consumers.get(migration.server_uuid):
        pooled = {u: r for u, r in migration.pooled.items() if unit.providers.get(u)}
        whole = ledger.overlaid(held.allocations, pooled)
        ledger.allocate(unit, replace(held, allocations=whole), check=False)


def claim_destination(
    unit: UnitOfWork,
    migration: Migration,
    consumer: Consumer,
    candidate: Candidate,
    totals: Resources,
) -> Allocations:
    """Claim a candidate, and return what the server is to have on the pools that it keeps."""
    at_source = _pooled_at_source(unit, migration)
    wanted = _completed(unit, candidate, totals, at_source)
    pooled = _select(wanted, at_source, inside=True)
    own = _select(wanted, at_source, inside=False)
    ledger.allocate(unit, replace(consumer, allocations=own))
    for uuid, resources in pooled.items():
        for name, amount in resources.items():
            pool, held = unit.providers[uuid], at_source[uuid][name]
            if not _may_become(unit, pool, name, held, amount):
                raise ClaimRefused(f'"{pool.name}" cannot give {amount} {name} in place of {held}.')
            if amount > held:
                own = ledger.overlaid(own, {uuid: {name: amount - held}})
    ledger.allocate(unit, replace(consumer, allocations=own), check=False)
    return pooled


def _completed(
    unit: UnitOfWork, candidate: Candidate, totals: Resources, at_source: Allocations
) -> Allocations:
    """Add the classes that the scheduler was not asked for, as they are on a pool already."""
    wanted, node = candidate.allocations, unit.providers[candidate.root_uuid]
    for name in totals.keys() - {name for held in wanted.values() for name in held}:
        pool = _only_pool_of(unit, at_source, name)
        if pool is None or pool.aggregates.isdisjoint(node.aggregates):
            raise ClaimRefused(f'"{node.name}" does not reach the server\'s {name}.')
        wanted = ledger.overlaid(wanted, {pool.uuid: {name: totals[name]}})
    return wanted


def _select(allocations: Allocations, other: Allocations, *, inside: bool) -> Allocations:
    """Return the part that is, or is not, of a provider and class that ``other`` has too."""
    parts = {
        uuid: {name: n for name, n in resources.items() if (name in other.get(uuid, ())) == inside}
        for uuid, resources in allocations.items()
    }
    return {uuid: resources for uuid, resources in parts.items() if resources}


def _pooled_at_source(unit: UnitOfWork, migration: Migration) -> Mapping[str, Resources]:
    held = unit.consumers.get(migration.uuid)
    return {
        uuid: resources
        for uuid, resources in (held.allocations.items() if held else ())
        if unit.providers[uuid].is_pool
    }


def _only_pool_of(unit: UnitOfWork, pooled: Allocations, resource_class: str) -> Provider | None:
    pools = [unit.providers[uuid] for uuid, held in pooled.items() if resource_class in held]
    return pools[0] if len(pools) == 1 and pools[0].aggregates else None


def _may_become(unit: UnitOfWork, pool: Provider, name: str, held: int, wanted: int) -> bool:
    if wanted == held:
        return True
    inventory, used = pool.inventories[name], unit.usage(pool.uuid).used.get(name, 0)
    return inventory.allows_size(wanted) if wanted < held else inventory.fits(wanted, used - held)


def _rename(unit: UnitOfWork, held: Consumer, *, uuid: str, kind: str, key: str | None) -> None:
    ledger.release(unit, held.uuid)
    renamed = replace(held, uuid=uuid, type=kind, claim_key=key, choices=())
    ledger.allocate(unit, renamed, check=False)
