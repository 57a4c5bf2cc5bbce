"""Keeping the store equal to a stock Placement that is in use.

Placement's rows carry no time that an index could find, and a deletion leaves nothing behind. So
each poll has the database sum the checksums of each range of ids, and reads where a sum has moved.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import Conflict
from ...providers.names import canonical
from ...providers.provider import Allocations
from ...store import schema
from ...store.engine.database import Work
from ...store.engine.sql import select_in
from ...store.placement.contents import Contents, unequal
from ...store.placement.digests import checksum
from . import tables
from .comparing import compare
from .sides import OurSide, StockSide

_Ranges: TypeAlias = dict[int, dict[str, int]]
"""By range of ids: the checksum of each UUID in it."""

_IDS_IN_A_RANGE = 256
_IS_OUR_CLAIM = schema.consumers.c.claim_key.is_not(None)


class _Watch:
    """Finds the UUIDs whose rows in one table have changed since the last accepted look."""

    def __init__(self, source: sa.FromClause, key: Any, uuid: Any, *watched: Any) -> None:
        number = key.op("DIV")(sa.literal_column(str(_IDS_IN_A_RANGE))).label("number")
        summed = checksum(uuid, *watched)
        self._key = key
        self._by_range = sa.select(number, summed).select_from(source).group_by("number")
        self._by_uuid = sa.select(number, uuid, summed).select_from(source).group_by("number", uuid)
        self._ranges: _Ranges = {}
        self._sums: dict[int, int] = {}

    async def look(self, snapshot: AsyncConnection) -> _Ranges:
        """Return the ranges that have changed, as they are now."""
        sums = {row[0]: int(row[1]) for row in await snapshot.execute(self._by_range)}
        found: _Ranges = {
            number: {}
            for number in sums.keys() | self._sums.keys()
            if sums.get(number) != self._sums.get(number)
        }
        numbers = sorted(found)
        for start in range(0, len(numbers), 64):
            lowest = (number * _IDS_IN_A_RANGE for number in numbers[start : start + 64])
            within = sa.or_(*(self._key.between(n, n + _IDS_IN_A_RANGE - 1) for n in lowest))
            for number, uuid, total in await snapshot.execute(self._by_uuid.where(within)):
                found[number][uuid] = int(total)
        return found

    def changed(self, found: _Ranges) -> set[str]:
        return {u for n, now in found.items() for u in unequal(self._ranges.get(n, {}), now)}

    def accept(self, found: _Ranges) -> None:
        for number, now in found.items():
            if now:
                self._ranges[number], self._sums[number] = now, sum(now.values())
            else:
                del self._ranges[number], self._sums[number]


class PlacementFollower:
    """Copies a Placement on MariaDB or MySQL into the store, and then whatever changes in it.

    ``check`` runs in each transaction that is about to write a change, and raises to prevent it.
    """

    def __init__(self, stock: StockSide, ours: OurSide, check: Work[None]) -> None:
        self._stock, self._ours, self._check = stock, ours, check
        self._claims: dict[str, Allocations] = {}  # found, and not yet returned
        providers, members = tables.providers, tables.memberships
        consumer_id = sa.column("id", sa.Integer)
        # Any write of allocations, inventories or traits raises a generation, or removes a row.
        # Setting aggregates does not, below the microversion 1.19.
        self._watches = (
            _Watch(tables.consumers, consumer_id, *tables.consumers.c, consumer_id),
            _Watch(providers, *providers.c),
            _Watch(
                members.join(providers, providers.c.id == members.c.resource_provider_id),
                members.c.resource_provider_id,
                providers.c.uuid,
                members.c.aggregate_id,
            ),
        )

    async def start(self) -> Mapping[str, int]:
        """Make the store equal to Placement, and return the numbers of its items."""

        async def look(snapshot: AsyncConnection) -> None:
            for watch in self._watches:
                watch.accept(await watch.look(snapshot))

        compared = await compare(self._stock, self._ours, with_source=look)
        compared.refuse_to_empty(self._stock, self._ours)
        await self._ours.snapshot(lambda c: _refuse_to_lose_claims(c, compared.edits.before))
        await self._ours.replace(compared.edits)
        # Placement has these claims too, so from now on it may change them.
        released = schema.consumers.update().where(_IS_OUR_CLAIM).values(claim_key=None)
        await self._ours.database.write(lambda c: c.execute(released), limit=None)
        return compared.counts

    async def poll(self) -> dict[str, Allocations]:
        """Copy what has changed. Return what each consumer has newly claimed."""

        async def read(snapshot: AsyncConnection) -> tuple[list[_Ranges], Contents | None]:
            found = [await watch.look(snapshot) for watch in self._watches]
            of_consumers, *others = (
                w.changed(f) for w, f in zip(self._watches, found, strict=True)
            )
            consumers[:], providers[:] = of_consumers, set().union(*others)
            if not (consumers or providers):
                return found, None
            return found, await self._stock.read_part(snapshot, providers, consumers)

        async def write(connection: AsyncConnection) -> None:
            assert after is not None
            revision = await self._ours.store.feed.lock(connection)
            await self._check(connection)
            before = await self._ours.read_part(
                connection, [*map(canonical, providers)], [*map(canonical, consumers)]
            )
            await self._ours.write(connection, revision, before, after)
            # If the commit goes unconfirmed, the next try may find nothing new.
            self._claims |= await _new_claims(connection, before, after)

        consumers: list[str] = []
        providers: list[str] = []
        found, after = await self._stock.snapshot(read)
        if after:
            await self._ours.database.write(write, limit=None)
        for watch, ranges in zip(self._watches, found, strict=True):
            watch.accept(ranges)
        claims, self._claims = self._claims, {}
        return claims


async def _refuse_to_lose_claims(connection: AsyncConnection, replaced: Contents) -> None:
    ours = await connection.scalars(sa.select(schema.consumers.c.uuid).where(_IS_OUR_CLAIM))
    if lost := replaced.consumers.keys() & set(ours):
        raise Conflict(
            f"A kilonova scheduler made the claim of {min(lost)}, and Placement has it otherwise. "
            "If Placement is the one to believe, first run kilonova placement copy-in --overwrite."
        )


async def _new_claims(
    connection: AsyncConnection, before: Contents, after: Contents
) -> dict[str, Allocations]:
    claims: dict[str, Allocations] = {}
    for uuid, consumer in after.consumers.items():
        new = consumer.allocations
        old = before.consumers[uuid].allocations if uuid in before.consumers else {}
        if old.keys() < new.keys():  # a new server, or an evacuation, which keeps its source
            claims[uuid] = {provider: held for provider, held in new.items() if provider not in old}
        elif any(old.get(provider) != held for provider, held in new.items()):
            claims[uuid] = new
    # When a move is refused, the server takes back what its migration held. That is no claim.
    freed = [c.allocations for uuid, c in before.consumers.items() if uuid not in after.consumers]
    suspects = [uuid for uuid, claim in claims.items() if claim in freed]
    for server in await select_in(connection, schema.residents.c.uuid, suspects):
        del claims[server.uuid]
    return claims
