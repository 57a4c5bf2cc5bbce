"""Leases on the work that only one process of a cloud may do at a time.

Each is one row of ``services``, taken in an ordinary transaction, so it needs no lock that outlasts
one. Its ``host`` names the holder, and is empty once the holder has stopped.
"""

from dataclasses import asdict, dataclass

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from .engine.sql import upsert
from .schema import services
from .services import ServiceRecord
from .store import Store


@dataclass(frozen=True, slots=True)
class Lease:
    """Which process has a lease, and when it last reported."""

    holder: str
    renewed_at: float


@dataclass(frozen=True, slots=True)
class ProcessLease:
    """The lease on one kind of work."""

    kind: str
    row_uuid: str

    async def held(self, connection: AsyncConnection, since: float) -> Lease | None:
        """Return the lease, if a process has renewed it since some time and has not given it up."""
        lease = await self._read(connection)
        return lease if lease and lease.holder and lease.renewed_at > since else None

    async def take(self, store: Store, name: str, version: int, seconds: float) -> Lease:
        """Take or renew the lease, unless another has renewed it within some seconds. Return it."""

        async def transaction(connection: AsyncConnection) -> Lease:
            await store.feed.lock(connection)  # the lease's row may not be there to lock
            now = store.clock()
            if (lease := await self.held(connection, now - seconds)) and lease.holder != name:
                return lease
            record = ServiceRecord(self.row_uuid, self.kind, name, version)
            await upsert(connection, services, [asdict(record) | {"seen_at": now}])
            return Lease(name, now)

        return await store.database.write(transaction)

    async def release(self, store: Store, name: str) -> None:
        """Give up the lease if this process has it, so that another can take over at once."""
        update = services.update().where(services.c.uuid == self.row_uuid, services.c.host == name)
        await store.database.write(lambda connection: connection.execute(update.values(host="")))

    async def last_report(self, store: Store) -> float | None:
        """Return when a process last renewed the lease, or None if none has."""
        lease = await store.database.read(self._read)
        return lease.renewed_at if lease else None

    async def _read(self, connection: AsyncConnection) -> Lease | None:
        query = sa.select(services.c.host, services.c.seen_at)
        row = (await connection.execute(query.where(services.c.uuid == self.row_uuid))).first()
        return Lease(*row) if row else None


BRIDGE_LEASE = ProcessLease("bridge", "00000000-0000-0000-0000-000000000001")
SIMULATION_LEASE = ProcessLease("simulation", "00000000-0000-0000-0000-000000000002")
