"""Registering hosts, and an operator's switches on them."""

from dataclasses import dataclass, replace

from ...objects.errors import Conflict, NotFound
from ...providers.host import Host, Hypervisor
from ..engine.unit_of_work import Prefetch, UnitOfWork
from ..records import Agent


@dataclass(frozen=True, slots=True)
class RegisterHost:
    """Give an agent its host: the one it had, one enrolled under its name, or a new one."""

    agent_uuid: str
    name: str
    hypervisor: Hypervisor
    version: int
    host_ip: str
    booted_at: float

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
        else:
            host = unit.hosts.first("name", self.name) or Host(self.agent_uuid, self.name)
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
            )
        )
        return unit.hosts.put(replace(host, hypervisor=self.hypervisor))


@dataclass(frozen=True, slots=True)
class SetDisabled:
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
