"""Keeping the catalog's flavors equal to a Nova's, so that diagnostics and weighers know them."""

from collections.abc import Sequence
from dataclasses import asdict

from sqlalchemy.ext.asyncio import AsyncConnection

from ..engine.sql import upsert
from ..schema import flavors
from ..store import Store
from .items import FlavorRecord


async def replace_flavors(store: Store, wanted: Sequence[FlavorRecord]) -> None:
    """Make these the only flavors. Nothing is written if they already are."""

    async def transaction(connection: AsyncConnection) -> None:
        stored = {row.id: FlavorRecord(*row) for row in await connection.execute(flavors.select())}
        if stored != {flavor.id: flavor for flavor in wanted}:
            await connection.execute(flavors.delete())
            await upsert(connection, flavors, [asdict(flavor) for flavor in wanted])

    await store.database.write(transaction)
