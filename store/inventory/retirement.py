"""Forcing a host down, and deleting it."""

from dataclasses import dataclass, replace

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import Conflict
from ...objects.messages.servers import Status
from .. import schema
from ..allocations import ledger
from ..engine.unit_of_work import Prefetch, UnitOfWork
from ..store import Store
from ..surveys import write_surveyed
from . import trees


@dataclass(frozen=True, slots=True)
class SetForcedDown:
    host_uuid: str
    forced_down: bool

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.hosts.add(self.host_uuid)

    def apply(self, unit: UnitOfWork) -> None:
        host = trees.known_host(unit, self.host_uuid)
        unit.hosts.put(replace(host, forced_down=self.forced_down))


async def delete_host(store: Store, host_uuid: str) -> None:
    """Remove a host with its trees and the claims left on them, or remove nothing."""
    servers, providers = schema.servers.c, schema.providers.c
    claims, consumers, operations = schema.allocations.c, schema.consumers.c, schema.operations.c

    async def survey(connection: AsyncConnection) -> _DeleteHost:
        living = sa.and_(servers.host_uuid == host_uuid, servers.status != Status.DELETED)
        resident = await connection.scalar(sa.select(servers.uuid).where(living).limit(1))
        owned = sa.select(providers.uuid).where(providers.host_uuid == host_uuid)
        # A move's claim on the host that it is leaving has its server as its key.
        busy = sa.select(operations.server_uuid).where(
            claims.provider_uuid.in_(owned),
            consumers.uuid == claims.consumer_uuid,
            operations.server_uuid.in_([consumers.uuid, consumers.claim_key]),
        )
        resident = resident or await connection.scalar(busy.limit(1))
        beats = schema.heartbeats
        await connection.execute(beats.delete().where(beats.c.host_uuid == host_uuid))
        return _DeleteHost(host_uuid, frozenset(await connection.scalars(owned)), resident)

    await write_surveyed(store, survey)


@dataclass(frozen=True, slots=True)
class _DeleteHost:
    host_uuid: str
    providers: frozenset[str]
    resident: str | None

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.host_trees.add(self.host_uuid)
        prefetch.trees.update(self.providers)
        prefetch.consumers_on.update(self.providers)

    def apply(self, unit: UnitOfWork) -> None:
        host = trees.known_host(unit, self.host_uuid)
        if self.resident:
            raise Conflict(
                f'"{host.name}" still has servers, such as {self.resident}. '
                "Move, evacuate or delete them, and let their moves end."
            )
        doomed = [p for p in unit.providers if p.root_uuid in self.providers]
        gone = {provider.uuid for provider in doomed}
        for consumer in list(unit.consumers):
            kept = {uuid: held for uuid, held in consumer.allocations.items() if uuid not in gone}
            ledger.allocate(unit, replace(consumer, allocations=kept), check=False)
        for provider in doomed:
            trees.remove_provider(unit, provider)
        unit.agents.delete(host.uuid)
        unit.hosts.delete(host.uuid)
