"""Reading what each consumer holds on a provider, which every nova-compute asks twice a minute."""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from ..engine.batcher import Batcher
from ..engine.database import Database
from ..schema import allocations, consumers, providers, usages
from .generations import consumer_generation, provider_generation
from .providers import no_such_provider

# One statement sees one moment, so it needs no transaction.
_QUERY = (
    sa.select(
        *(providers.c.uuid, providers.c.generation, usages.c.generation),
        *(consumers.c.uuid, consumers.c.generation),
        *(allocations.c.resource_class, allocations.c.amount),
    )
    .select_from(providers)
    .outerjoin(usages, usages.c.provider_uuid == providers.c.uuid)
    .outerjoin(allocations, allocations.c.provider_uuid == providers.c.uuid)
    .outerjoin(consumers, consumers.c.uuid == allocations.c.consumer_uuid)
    .where(providers.c.uuid.in_(sa.bindparam("uuids", expanding=True)))
)


@dataclass(frozen=True, slots=True)
class Holder:
    """A consumer's generation, as Placement shows it, and what it holds on one provider."""

    generation: int
    resources: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Holders:
    """A provider's generation, as Placement shows it, and its consumers by their UUIDs."""

    generation: int
    consumers: dict[str, Holder] = field(default_factory=dict)


class HolderReader:
    """Answers for all the providers that are waiting with one query."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._batcher = Batcher(self._read)

    def of(self, provider_uuid: str) -> Awaitable[Holders]:
        """Return a provider's holders as they are after this call, or raise NotFound."""
        return self._batcher.submit(provider_uuid)

    async def _read(self, uuids: Sequence[str]) -> list[Holders | Exception]:
        rows = await self._database.read(lambda c: c.execute(_QUERY, {"uuids": uuids}))
        found: dict[str, Holders] = {}
        for uuid, own, of_usage, consumer, generation, name, amount in rows.all():
            if uuid not in found:
                found[uuid] = Holders(provider_generation(own, of_usage or 0))
            if consumer:
                holder = Holder(consumer_generation(generation))
                found[uuid].consumers.setdefault(consumer, holder).resources[name] = amount
        return [found.get(uuid) or no_such_provider(uuid) for uuid in uuids]
