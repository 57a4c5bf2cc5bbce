"""The change that opens an unshelve. From there on it is a build, which ``build`` runs."""

from dataclasses import dataclass, replace

from ...objects import SerializedSpec
from ...objects.errors import Conflict
from ...store.engine.unit_of_work import Prefetch, UnitOfWork
from ...store.records import Step
from ...store.servers.details import existing_server
from . import actions, steps
from .actions import Requester
from .steps import DueStep, OperationLimits


@dataclass(frozen=True, slots=True)
class OpenUnshelve:
    """Starts to schedule a shelved server again. A zone that is given replaces its own."""

    limits: OperationLimits
    uuid: str
    server_uuid: str
    requester: Requester
    host: str | None = None
    zone: str | None = None
    any_zone: bool = False

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.for_work([self.server_uuid])
        prefetch.actions.add(self.uuid)

    def apply(self, unit: UnitOfWork) -> list[DueStep]:
        if unit.actions.get(self.uuid):
            return []  # the request has come twice
        server = existing_server(unit, self.server_uuid)
        cannot = f"Cannot unshelve the server {server.uuid}"
        steps.check_idle(unit, server, cannot)
        if not server.is_shelved:
            raise Conflict(f"{cannot} while it is in vm_state {server.vm_state}.")
        spec = SerializedSpec.from_json(server.request_spec).without_group_hosts()
        if self.zone or self.any_zone:
            spec = spec.replace(availability_zone=self.zone)
        steps.update_server(unit, server.uuid, request_spec=spec.to_json())
        actions.begin(unit, server.uuid, self.uuid, "unshelve", self.requester)
        operation = steps.new_operation(unit, self.limits, server, self.uuid)
        operation = replace(operation, forced_hosts=(self.host,) if self.host else ())
        return [steps.begin(unit, self.limits, operation, Step.SCHEDULE)]
