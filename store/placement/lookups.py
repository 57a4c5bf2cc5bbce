"""Who holds what. The index knows only the totals, so these go to the database."""

from collections import Counter
from dataclasses import dataclass, field

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from .. import schema
from ..engine.database import Database
from ..engine.unit_of_work import Books, Needs
from ..records import Consumer
from .generations import Standing
from .providers import no_such_provider

sa.Index("ix_consumers_project_id", schema.consumers.c.project_id)


@dataclass(frozen=True, slots=True)
class ReadConsumer:
    """Look up a consumer, and the providers that it holds anything of."""

    uuid: str

    def declare(self, needs: Needs) -> None:
        needs.consumers.add(self.uuid)

    def apply(self, books: Books) -> tuple[Consumer, list[Standing]] | None:
        if (consumer := books.consumers.get(self.uuid)) is None:
            return None
        return consumer, [Standing.of(books, uuid) for uuid in consumer.allocations]


@dataclass(frozen=True, slots=True)
class ReadHolders:
    """Look up a provider, and the consumers that hold anything of it."""

    uuid: str

    def declare(self, needs: Needs) -> None:
        needs.providers.add(self.uuid)
        needs.consumers_on.add(self.uuid)

    def apply(self, books: Books) -> tuple[Standing, list[Consumer]]:
        if books.providers.get(self.uuid) is None:
            raise no_such_provider(self.uuid)
        holders = [consumer for consumer in books.consumers if self.uuid in consumer.allocations]
        return Standing.of(books, self.uuid), holders


@dataclass(slots=True)
class Tally:
    consumers: int = 0
    used: Counter[str] = field(default_factory=Counter)


async def tallies(
    database: Database, project_id: str, user_id: str | None
) -> dict[str | None, Tally]:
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

    async def read(connection: AsyncConnection) -> dict[str | None, Tally]:
        found = {kind: Tally(count) for kind, count in await connection.execute(counts)}
        for kind, name, amount in await connection.execute(sums):
            found[kind].used[name] = int(amount)
        return found

    return await database.snapshot(read)
