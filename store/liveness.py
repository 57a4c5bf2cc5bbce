"""Hosts' heartbeats, which are kept out of the feed, and which hosts have gone silent.

Silence is measured on a clock that runs only while a conductor is listening to the heartbeat queue.
An outage of the conductors, the broker or the database therefore marks no host down.
"""

from collections.abc import Callable, Collection

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ..settings import Settings
from .engine import sql
from .engine.database import Database
from .engine.sql import upsert
from .schema import heartbeats, listening

_NEVER = -1e18


class Liveness:
    """Records heartbeats, and finds the hosts that have stopped sending them."""

    def __init__(self, database: Database, settings: Settings, clock: Callable[[], float]) -> None:
        self._database = database
        self._clock = clock
        self._down_time = settings.default.service_down_time
        self.interval = min(settings.default.report_interval, self._down_time / 2) / 4
        """The seconds between two writes, or two reads, of the heartbeats."""

    async def record(self, host_uuids: Collection[str], *, listening_now: bool) -> None:
        """Record a heartbeat for each host. ``listening_now`` also advances the clock."""

        async def transaction(connection: AsyncConnection) -> None:
            seconds, advanced_at = await _lock_clock(connection)
            now = self._clock()
            if listening_now:
                # A longer gap was an outage, and counts for no more than two intervals.
                seconds += min(max(0.0, now - advanced_at), 2 * self.interval)
                await connection.execute(
                    listening.update(), {"seconds": seconds, "advanced_at": now}
                )
            await _stamp(connection, host_uuids, now, seconds)

        await self._database.write(transaction)

    async def record_without_agent(
        self, *, up: Collection[str], down: Collection[str] = ()
    ) -> None:
        """Mark hosts that have no agent running as up or down.

        Up lasts for ``service_down_time`` of real time.
        """

        async def transaction(connection: AsyncConnection) -> None:
            await _lock_clock(connection)
            await _stamp(connection, up, self._clock(), None)
            await _stamp(connection, down, _NEVER, None)

        await self._database.write(transaction)

    async def record_from_nova(self, *, up: Collection[str], down: Collection[str]) -> None:
        """Record which of Nova's hosts are up, until the bridge reports otherwise."""

        async def transaction(connection: AsyncConnection) -> None:
            await _lock_clock(connection)
            await sql.delete_in(connection, heartbeats.c.host_uuid, up)
            await _stamp(connection, down, _NEVER, None)

        await self._database.write(transaction)

    async def silent(self) -> frozenset[str]:
        """Return the hosts not heard for ``service_down_time``."""
        seconds = sa.select(listening.c.seconds).scalar_subquery()
        overdue = sa.or_(
            heartbeats.c.heard_at < seconds - self._down_time,
            sa.and_(
                heartbeats.c.heard_at.is_(None),
                heartbeats.c.seen_at < self._clock() - self._down_time,
            ),
        )
        query = sa.select(heartbeats.c.host_uuid).where(overdue)
        return frozenset(await self._database.read(lambda c: c.scalars(query)))


async def _lock_clock(connection: AsyncConnection) -> tuple[float, float]:
    """Lock the clock's row and return it. Every writer does so first, so none can deadlock."""
    row = (await connection.execute(listening.select().with_for_update())).one()
    return row.seconds, row.advanced_at


async def _stamp(
    connection: AsyncConnection, host_uuids: Collection[str], now: float, heard_at: float | None
) -> None:
    rows = [{"host_uuid": uuid, "seen_at": now, "heard_at": heard_at} for uuid in host_uuids]
    await upsert(connection, heartbeats, rows)
