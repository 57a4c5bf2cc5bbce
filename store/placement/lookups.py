"""Looking up consumers and their allocations. The index has only totals, so these use SQL."""

from collections import Counter
from dataclasses import dataclass, field

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from .. import schema
from ..engine.database import Database
from ..engine.unit_of_work import Prefetch, UnitOfWork
from ..records import Consumer
from .generations import ProviderWithUsage


@dataclass(frozen=True, slots=True)
class ReadConsumer:
    """Look up a consumer, and the providers that it holds anything of."""

    uuid: str

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.consumers.add(self.uuid)

    def apply(self, unit: UnitOfWork) -> tuple[Consumer, list[ProviderWithUsage]] | None:
        if (consumer := unit.consumers.get(self.uuid)) is None:
            return None
        return consumer, [ProviderWithUsage.of(unit, uuid) for uuid in consumer.allocations]


@dataclass(slots=True)
class UsageTotal:
    """A number of consumers, and the sum of what they hold."""

    consumers: int = 0
    used: Counter[str] = field(default_factory=Counter)


async def usage_totals(
    database: Database, project_id: str, user_id: str | None
) -> dict[str | None, UsageTotal]:
    """Sum what a project, or one user in it, holds, by the type of consumer."""
    consumers, allocations = schema.consumers.c, schema.allocations.c
    owned = [consumers.project_id == project_id]
    if user_id is not None:
        owned.append(consumers.user_id == user_id)
    counts = sa.select(consumers.type, sa.func.count()).where(*owned).group_by(consumers.type)
    sums = (
        sa.select(consumers.type, allocations.resource_class, sa.func.sum(allocations.amount))
        .where(allocations.consumer_uuid == consumers.uuid, *owned)
        .group_by(consumers.type, allocations.resource_class)
    )

    async def read(connection: AsyncConnection) -> dict[str | None, UsageTotal]:
        found = {kind: UsageTotal(count) for kind, count in await connection.execute(counts)}
        for kind, name, amount in await connection.execute(sums):
            found[kind].used[name] = int(amount)
        return found

    return await database.snapshot(read)
