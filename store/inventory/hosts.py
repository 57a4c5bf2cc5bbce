"""Registering, disabling, forcing down and deleting hosts."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import Conflict, HostTaken, NotFound
from ...objects.messages.servers import Status
from ...providers.host import Host, Hypervisor
from .. import schema
from ..allocations import ledger
from ..engine.unit_of_work import Prefetch, UnitOfWork
from ..records import Agent
from ..store import Store
from . import trees


@dataclass(frozen=True, slots=True)
class RegisterHost:
    """Give an agent its host: the one it had, one enrolled under its name, or a new one.

    A host that has another holder is given only if it is silent or forced down.
    """

    agent_uuid: str
    name: str
    hypervisor: Hypervisor
    version: int
    host_ip: str
    booted_at: float
    enable_if_new: bool = True
    holder: str | None = None
    silent_hosts: Collection[str] = ()

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.agents.add(self.agent_uuid)
        prefetch.host_names.add(self.name)

    def apply(self, unit: UnitOfWork) -> Host:
        if agent := unit.agents.first("uuid", self.agent_uuid):
            host = unit.hosts[agent.host_uuid]
            if host.name.lower() != self.name.lower():
                raise Conflict(
                    f'This machine is registered as "{host.name}", but now calls itself '
                    f'"{self.name}". Set [DEFAULT] host = {host.name}.'
                )
            is_down = host.forced_down or host.uuid in self.silent_hosts
            if agent.holder not in (None, self.holder) and not is_down:
                raise HostTaken.for_host(host.name)
        else:
            host = unit.hosts.first("name", self.name) or self._new_host()
            agent = unit.agents.get(host.uuid) or Agent(host.uuid)
            if agent.uuid is not None:
                raise Conflict(
                    f'The name "{self.name}" belongs to another machine. Choose another '
                    f"[DEFAULT] host or, if this machine replaces that one, write {agent.uuid} "
                    "in the file compute_id under [DEFAULT] state_path."
                )
        unit.agents.put(
            replace(
                agent,
                uuid=self.agent_uuid,
                version=self.version,
                host_ip=self.host_ip,
                booted_at=self.booted_at,
                holder=self.holder,
            )
        )
        return unit.hosts.put(replace(host, hypervisor=self.hypervisor))

    def _new_host(self) -> Host:
        host = Host(self.agent_uuid, self.name)
        if self.enable_if_new:
            return host
        reason = "New hosts start disabled, as [DEFAULT] enable_new_services is false."
        return replace(host, disabled=True, disabled_reason=reason)


@dataclass(frozen=True, slots=True)
class SetDisabled:
    """Disable or enable a host, by its name."""

    name: str
    disabled: bool
    reason: str | None = None

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.host_names.add(self.name)

    def apply(self, unit: UnitOfWork) -> None:
        if (host := unit.hosts.first("name", self.name)) is None:
            raise NotFound(f'There is no host "{self.name}".')
        reason = self.reason if self.disabled else None
        unit.hosts.put(replace(host, disabled=self.disabled, disabled_reason=reason))


@dataclass(frozen=True, slots=True)
class SetForcedDown:
    """Set or clear an operator's mark that a host is down."""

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

    async def prepare(connection: AsyncConnection) -> _DeleteHost:
        living = sa.and_(servers.host_uuid == host_uuid, servers.status != Status.DELETED)
        remaining_server = await connection.scalar(sa.select(servers.uuid).where(living).limit(1))
        owned = sa.select(providers.uuid).where(providers.host_uuid == host_uuid)
        # A move's claim on the host that it is leaving has its server as its key.
        busy = sa.select(operations.server_uuid).where(
            claims.provider_uuid.in_(owned),
            consumers.uuid == claims.consumer_uuid,
            operations.server_uuid.in_([consumers.uuid, consumers.claim_key]),
        )
        remaining_server = remaining_server or await connection.scalar(busy.limit(1))
        heartbeats = schema.heartbeats
        await connection.execute(heartbeats.delete().where(heartbeats.c.host_uuid == host_uuid))
        return _DeleteHost(host_uuid, frozenset(await connection.scalars(owned)), remaining_server)

    await store.write_exclusively(prepare)


@dataclass(frozen=True, slots=True)
class _DeleteHost:
    host_uuid: str
    providers: frozenset[str]
    remaining_server: str | None

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.host_trees.add(self.host_uuid)
        prefetch.trees.update(self.providers)
        prefetch.details.update(self.providers)
        prefetch.consumers_on.update(self.providers)

    def apply(self, unit: UnitOfWork) -> None:
        host = trees.known_host(unit, self.host_uuid)
        if self.remaining_server:
            raise Conflict(
                f'"{host.name}" still has servers, such as {self.remaining_server}. '
                "Move, evacuate or delete them, and let their moves end."
            )
        removed = [p for p in unit.providers if p.root_uuid in self.providers]
        gone = {provider.uuid for provider in removed}
        for consumer in list(unit.consumers):
            kept = {uuid: held for uuid, held in consumer.allocations.items() if uuid not in gone}
            ledger.allocate(unit, replace(consumer, allocations=kept), check=False)
        for provider in removed:
            trees.remove_provider(unit, provider)
        unit.agents.delete(host.uuid)
        unit.hosts.delete(host.uuid)
