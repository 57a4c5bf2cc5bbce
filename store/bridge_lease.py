"""The lease that lets one bridge at a time write to the store.

It is one row of ``services``, taken in an ordinary transaction, so it needs no lock that outlasts
one. Its ``host`` names the holder, and is empty once the holder has stopped.
"""

from dataclasses import asdict, dataclass

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from .engine.sql import upsert
from .schema import services
from .services import ServiceRecord
from .store import Store

_ROW = "00000000-0000-0000-0000-000000000001"
_READ = sa.select(services.c.host, services.c.seen_at).where(services.c.uuid == _ROW)


@dataclass(frozen=True, slots=True)
class Lease:
    """Which bridge has the lease, and when it last reported."""

    holder: str
    renewed_at: float


async def held(connection: AsyncConnection, since: float) -> Lease | None:
    """Return the lease, if a bridge has renewed it since some time and has not given it up."""
    row = (await connection.execute(_READ)).first()
    return Lease(*row) if row and row.host and row.seen_at > since else None


async def take(store: Store, name: str, version: int, seconds: float) -> Lease:
    """Take or renew the lease, unless another has renewed it within some seconds. Return it."""

    async def transaction(connection: AsyncConnection) -> Lease:
        await store.feed.lock(connection)  # the lease's row may not be there to lock
        now = store.clock()
        if (lease := await held(connection, now - seconds)) and lease.holder != name:
            return lease
        record = ServiceRecord(_ROW, "bridge", name, version)
        await upsert(connection, services, [asdict(record) | {"seen_at": now}])
        return Lease(name, now)

    return await store.database.write(transaction)


async def release(store: Store, name: str) -> None:
    """Give up the lease if this bridge has it, so that another can take over at once."""
    update = services.update().where(services.c.uuid == _ROW, services.c.host == name)
    await store.database.write(lambda connection: connection.execute(update.values(host="")))


async def last_report(store: Store) -> float | None:
    """Return when a bridge last renewed the lease, or None if none has."""
    row = (await store.database.read(lambda connection: connection.execute(_READ))).first()
    return row.seen_at if row else None
