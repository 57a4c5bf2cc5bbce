"""Which services are running, and at which service version."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from .engine import sql
from .engine.sql import upsert
from .schema import agents, cells, hosts, services
from .store import Store

_FORGET_SECONDS = 7 * 24 * 3600


@dataclass(frozen=True, slots=True)
class ServiceRecord:
    """A process that has a database. Agents, which do not, are recorded with their hosts."""

    uuid: str
    kind: str
    host: str
    version: int


async def record(store: Store, running: Sequence[ServiceRecord]) -> None:
    """Record that services are running now, and forget those not seen for a week."""
    rows = [asdict(service) | {"seen_at": store.clock()} for service in running]

    async def transaction(connection: AsyncConnection) -> None:
        await upsert(connection, services, rows)
        await connection.execute(
            services.delete().where(services.c.seen_at < store.clock() - _FORGET_SECONDS)
        )

    await store.database.write(transaction)


async def withdraw(store: Store, uuids: Collection[str]) -> None:
    """Remove the records of services that are stopping."""
    await store.database.write(lambda c: sql.delete_in(c, services.c.uuid, uuids))


async def recorded(store: Store, within: float = _FORGET_SECONDS) -> list[ServiceRecord]:
    """Return the services that have reported in the last seconds, the latest first."""
    query = (
        sa.select(services.c.uuid, services.c.kind, services.c.host, services.c.version)
        .where(services.c.seen_at >= store.clock() - within)
        .order_by(services.c.seen_at.desc())
    )
    return [ServiceRecord(*row) for row in await store.database.read(lambda c: c.execute(query))]


async def is_bridged(store: Store) -> bool:
    """Say whether the store's hosts are Nova's. Only the bridge stores cells."""
    query = sa.select(cells.c.uuid).limit(1)
    return await store.database.read(lambda connection: connection.scalar(query)) is not None


async def oldest_versions(store: Store, down_time: float) -> dict[str, int]:
    """Return the oldest version of each kind of service.

    An agent counts even while it is silent, as builds for its host would wait for it in a queue.
    Forcing its host down takes it out.
    """
    live = services.c.seen_at >= store.clock() - down_time
    by_kind = (
        sa.select(services.c.kind, sa.func.min(services.c.version))
        .where(live)
        .group_by(services.c.kind)
    )
    oldest_agent = (
        sa.select(sa.literal("compute"), agents.c.version)
        .join(hosts, hosts.c.uuid == agents.c.host_uuid)
        .where(agents.c.version.is_not(None), sa.not_(hosts.c.forced_down))
        .order_by(agents.c.version)
        .limit(1)
    )

    async def read(connection: AsyncConnection) -> dict[str, int]:
        rows = [*await connection.execute(by_kind), *await connection.execute(oldest_agent)]
        return {row[0]: row[1] for row in rows}

    return await store.database.read(read)
