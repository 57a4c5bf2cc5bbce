"""Making the store hold exactly what another Placement holds.

The claims were granted elsewhere, so none is checked.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import Conflict
from ...providers.provider import Allocations, Provider
from .. import schema
from ..allocations.overcommit import excess
from ..engine.row_set import ConsumerRowSet
from ..engine.sql import Statements, together, upsert
from ..engine.unit_of_work import Prefetch, UnitOfWork
from ..feed import FeedEntry
from ..records import Consumer
from .contents import ConsumerFacts, Contents, Progress, ProviderFacts, batches, unequal
from .vocabulary import NameKind

RUNNING_SECONDS = 120


class _UsageChanges:
    """What the replaced consumers add to the providers' totals, or take off them."""

    def __init__(self) -> None:
        self.used: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.holders: Counter[frozenset[str]] = Counter()  # by the providers that each holds

    def count(self, allocations: Allocations, sign: int) -> None:
        self.holders[frozenset(allocations)] += sign
        for uuid, resources in allocations.items():
            self.used[uuid].update({name: sign * amount for name, amount in resources.items()})


async def replace_contents(
    connection: AsyncConnection, before: Contents, after: Contents, now: float, progress: Progress
) -> FeedEntry | None:
    """Turn a part of the store from ``before`` into ``after``, and return the feed's entry.

    The revision row must be locked. What is in neither of the two stays as it is.
    """
    consumers, changes = unequal(before.consumers, after.consumers), _UsageChanges()
    if consumers:
        await _protect_servers(connection, consumers)
        await _protect_live_claims(connection, consumers, now)
    await _replace_names(connection, after)
    with progress("Writing consumers", len(consumers)) as advance:
        for uuids in batches(consumers):
            await _replace_consumers(connection, uuids, after.consumers, changes)
            advance(len(uuids))
    entry = await _replace_providers(connection, before, after, changes, now)
    # The entry's unit of work knows nothing of these consumers, which may be a great many.
    return replace(entry or FeedEntry(), instances=None) if consumers else entry


async def _protect_servers(connection: AsyncConnection, consumer_uuids: Sequence[str]) -> None:
    claiming = sa.select(schema.consumers.c.uuid)
    for column in (schema.servers.c.uuid, schema.migrations.c.uuid):
        ours = await connection.scalars(sa.select(column).where(column.in_(claiming)))
        if touched := set(ours).intersection(consumer_uuids):
            raise Conflict(
                f"The copy would change the claim of {min(touched)}, which belongs to a server "
                "that kilonova's own conductor built. Delete such servers, or use an empty store."
            )


async def _protect_live_claims(
    connection: AsyncConnection, consumer_uuids: Sequence[str], now: float
) -> None:
    """Refuse to change a claim that a scheduler made, while any scheduler is running.

    After a switch, Placement is the stale side. Copying it again would lose what came since.
    """
    services, consumers = schema.services.c, schema.consumers.c
    running = (services.kind == "scheduler") & (services.seen_at >= now - RUNNING_SECONDS)
    if host := await connection.scalar(sa.select(services.host).where(running).limit(1)):
        claimed = sa.select(consumers.uuid).where(consumers.claim_key.is_not(None))
        if touched := set(await connection.scalars(claimed)).intersection(consumer_uuids):
            raise Conflict(
                f"The copy would change the claim of {min(touched)}, and the scheduler on {host} "
                "is still making claims. If Placement is the one to believe, stop every kilonova "
                f"scheduler first. One that was killed counts for {RUNNING_SECONDS} seconds."
            )


async def _replace_names(connection: AsyncConnection, after: Contents) -> None:
    kinds = {NameKind.TRAIT: after.traits, NameKind.RESOURCE_CLASS: after.resource_classes}
    rows = [{"kind": kind.value, "name": name} for kind, names in kinds.items() for name in names]
    await connection.execute(schema.custom_names.delete())
    async with together(connection) as writes:
        writes.insert(schema.custom_names, rows)


async def _replace_consumers(
    connection: AsyncConnection,
    uuids: Sequence[str],
    wanted: Mapping[str, ConsumerFacts],
    changes: _UsageChanges,
) -> None:
    rows = ConsumerRowSet([])
    await rows.fetch(connection, "uuid", uuids)
    for uuid in uuids:
        if stored := rows.get(uuid):
            changes.count(stored.allocations, -1)
        if (facts := wanted.get(uuid)) is None:
            rows.delete(uuid)
            continue
        changes.count(facts.allocations, +1)
        rows.put(
            Consumer(
                uuid,
                facts.project_id,
                facts.user_id,
                group_uuid=stored.group_uuid if stored else None,
                generation=facts.generation - 1,
                type=facts.type,
                allocations=facts.allocations,
            )
        )
    async with together(connection) as writes:
        rows.write(writes, rows.changes())


async def _replace_providers(
    connection: AsyncConnection,
    before: Contents,
    after: Contents,
    changes: _UsageChanges,
    now: float,
) -> FeedEntry | None:
    unit, roots = UnitOfWork(now), {facts.root_uuid for facts in after.providers.values()}
    prefetch = Prefetch(providers={*before.providers, *changes.used, *roots})
    await unit.fetch(Statements(connection), prefetch)
    regrouped: set[str] = set()  # the roots of the trees that a provider has left or joined
    for uuid, facts in after.providers.items():
        stored, provider = unit.providers.stored(uuid), _put_provider(unit, uuid, facts)
        generation = facts.generation - (provider.generation - 1)
        unit.usages.put(replace(unit.usage(uuid), generation=generation))
        if stored and stored.root_uuid != facts.root_uuid:
            regrouped |= {stored.root_uuid, facts.root_uuid}
    _add_to_totals(unit, changes)
    for root_uuid in regrouped:
        await _recount_consumers(connection, unit, root_uuid)
    for uuid in before.providers.keys() - after.providers.keys():
        unit.providers.delete(uuid)
        unit.usages.delete(uuid)

    # Providers may have swapped names, which are unique after every row that is written.
    renamed = [
        p.uuid for p in unit.providers if (unit.providers.stored(p.uuid) or p).name != p.name
    ]
    for uuids in batches(renamed):
        rows = schema.providers.update().where(schema.providers.c.uuid.in_(uuids))
        await connection.execute(rows.values(name=" " + schema.providers.c.uuid))
    async with together(connection) as writes:
        entry = await unit.write(writes)

    # No claim of ours put a provider over its capacity, so the audit is not to blame one.
    over = {p.uuid: excess(p, unit.usage(p.uuid)) for p in unit.providers}
    overcommits = [
        {"provider_uuid": uuid, "amounts": amounts} for uuid, amounts in over.items() if amounts
    ]
    await upsert(connection, schema.shortfalls, overcommits)
    return entry


def _put_provider(unit: UnitOfWork, uuid: str, facts: ProviderFacts) -> Provider:
    """Store a provider. Placement knows no hosts, so it keeps its own, or takes its new root's."""
    stored, root = unit.providers.stored(uuid), unit.providers.stored(facts.root_uuid)
    linked = next((p for p in (stored, root) if p and p.root_uuid == facts.root_uuid), None)
    provider = replace(
        stored or Provider(uuid, facts.name, facts.root_uuid),
        name=facts.name,
        root_uuid=facts.root_uuid,
        parent_uuid=facts.parent_uuid,
        host_uuid=linked.host_uuid if linked else None,
        inventories=facts.inventories,
        traits=facts.traits,
        aggregates=facts.aggregates,
    )
    if provider != stored:
        provider = replace(provider, generation=provider.generation + 1)
    return unit.providers.put(provider)


def _add_to_totals(unit: UnitOfWork, changes: _UsageChanges) -> None:
    for uuid, amounts in changes.used.items():
        usage = unit.usage(uuid)
        unit.usages.put(replace(usage, used=usage.plus(amounts).used))
    for uuids, count in changes.holders.items():
        for root_uuid in {p.root_uuid for p in map(unit.providers.get, uuids) if p}:
            usage = unit.usage(root_uuid)
            unit.usages.put(replace(usage, consumers=usage.consumers + count))


async def _recount_consumers(connection: AsyncConnection, unit: UnitOfWork, root_uuid: str) -> None:
    await unit.providers.fetch(connection, "root_uuid", [root_uuid])
    tree = [provider.uuid for provider in unit.providers.where("root_uuid", root_uuid)]
    held = schema.allocations.c
    holders = sa.select(sa.func.count(held.consumer_uuid.distinct()))
    count = await connection.scalar(holders.where(held.provider_uuid.in_(tree)))
    unit.usages.put(replace(unit.usage(root_uuid), consumers=count or 0))
