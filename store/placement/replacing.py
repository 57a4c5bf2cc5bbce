"""Making the store hold exactly what another Placement holds.

The claims were granted elsewhere, so none is checked, and the totals are counted afresh.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import Conflict
from ...providers.provider import Provider
from .. import schema
from ..allocations.overcommit import excess
from ..engine.row_set import ConsumerRowSet
from ..engine.sql import together, upsert
from ..engine.unit_of_work import Prefetch, UnitOfWork
from ..feed import FeedEntry
from ..records import Consumer
from .contents import ConsumerFacts, Contents, Progress, ProviderFacts, batches, unequal
from .vocabulary import NameKind

_RUNNING_SECONDS = 120


async def replace_contents(
    connection: AsyncConnection, before: Contents, after: Contents, now: float, progress: Progress
) -> FeedEntry | None:
    """Write the differences between two contents, and return the feed's entry.

    ``before`` must have been read with the revision row locked.
    """
    consumers = unequal(before.consumers, after.consumers)
    await _protect_servers(connection, consumers)
    await _protect_live_claims(connection, consumers, now)
    await _replace_names(connection, after)
    with progress("Writing consumers", len(consumers)) as advance:
        for uuids in batches(consumers):
            await _replace_consumers(connection, uuids, after.consumers)
            advance(len(uuids))
    return await _replace_providers(connection, before, after, now)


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
    running = (services.kind == "scheduler") & (services.seen_at >= now - _RUNNING_SECONDS)
    if host := await connection.scalar(sa.select(services.host).where(running).limit(1)):
        claimed = sa.select(consumers.uuid).where(consumers.claim_key.is_not(None))
        if touched := set(await connection.scalars(claimed)).intersection(consumer_uuids):
            raise Conflict(
                f"The copy would change the claim of {min(touched)}, and the scheduler on {host} "
                "is still making claims. If Placement is the one to believe, stop every kilonova "
                f"scheduler first. One that was killed counts for {_RUNNING_SECONDS} seconds."
            )


async def _replace_names(connection: AsyncConnection, after: Contents) -> None:
    kinds = {NameKind.TRAIT: after.traits, NameKind.RESOURCE_CLASS: after.resource_classes}
    rows = [{"kind": kind.value, "name": name} for kind, names in kinds.items() for name in names]
    await connection.execute(schema.custom_names.delete())
    async with together(connection) as writes:
        writes.insert(schema.custom_names, rows)


async def _replace_consumers(
    connection: AsyncConnection, uuids: Sequence[str], wanted: Mapping[str, ConsumerFacts]
) -> None:
    rows = ConsumerRowSet([])
    await rows.fetch(connection, "uuid", uuids)
    for uuid in uuids:
        if (facts := wanted.get(uuid)) is None:
            rows.delete(uuid)
            continue
        stored = rows.get(uuid)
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
        await rows.write(writes, rows.changes())


async def _replace_providers(
    connection: AsyncConnection, before: Contents, after: Contents, now: float
) -> FeedEntry | None:
    unit = UnitOfWork(now)
    await unit.fetch(connection, Prefetch(providers=set(before.providers)))
    for uuid in before.providers.keys() - after.providers.keys():
        unit.providers.delete(uuid)
        unit.usages.delete(uuid)
    used, consumers = _totals(after)
    for uuid, facts in after.providers.items():
        provider = _put_provider(unit, uuid, facts)
        unit.usages.put(
            replace(
                unit.usage(uuid),
                used=dict(used[uuid]),
                consumers=consumers[uuid],
                generation=facts.generation - (provider.generation - 1),
            )
        )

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


def _totals(contents: Contents) -> tuple[defaultdict[str, Counter[str]], Counter[str]]:
    """Return what is used of each provider, and the number of consumers under each root."""
    used: defaultdict[str, Counter[str]] = defaultdict(Counter)
    consumers: Counter[str] = Counter()
    for consumer in contents.consumers.values():
        consumers.update({contents.providers[uuid].root_uuid for uuid in consumer.allocations})
        for uuid, resources in consumer.allocations.items():
            used[uuid].update(resources)
    return used, consumers
