"""The edits of a server that involve no host: its name, its details, its lock and its status."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace

from ...objects.errors import Conflict, NotFound
from ...objects.messages.servers import ServerDetails, Status
from .. import schema
from ..engine.unit_of_work import Prefetch, TableSpec, UnitOfWork
from ..records import Action, Server
from . import quotas

NO_DETAILS = ServerDetails()


@dataclass(frozen=True, slots=True)
class _DetailsRecord:
    uuid: str
    details: ServerDetails


_DETAILS = TableSpec(schema.server_details, _DetailsRecord)


def existing_server(unit: UnitOfWork, server_uuid: str) -> Server:
    """Return a fetched server, or raise ``NotFound`` if there is none or it is deleted."""
    server = unit.servers.get(server_uuid)
    if server is None or server.status is Status.DELETED:
        raise NotFound(f"There is no server {server_uuid}.")
    return server


def put_details(unit: UnitOfWork, server_uuid: str, details: ServerDetails) -> None:
    """Store a server's details. A server that has none needs no row."""
    if details == NO_DETAILS:
        unit.row_set(_DETAILS).delete(server_uuid)
    else:
        unit.row_set(_DETAILS).put(_DetailsRecord(server_uuid, details))


@dataclass(frozen=True, slots=True)
class EditServer:
    """Replace a server's details with what ``edit`` returns, and rename it if ``name`` is given.

    It returns the details as they were before, and as they are now.
    """

    server: Server
    edit: Callable[[ServerDetails], ServerDetails]
    name: str | None = None

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.servers.add(self.server.uuid)
        prefetch.rows(_DETAILS, "uuid", [self.server.uuid])
        quotas.declare_limits(prefetch, self.server.project_id)

    def apply(self, unit: UnitOfWork) -> tuple[ServerDetails, ServerDetails]:
        server = existing_server(unit, self.server.uuid)
        record = unit.row_set(_DETAILS).get(server.uuid)
        before = record.details if record else NO_DETAILS
        after = self.edit(before)
        if after.metadata.keys() - before.metadata.keys():
            quotas.check_count(unit, server.project_id, "metadata_items", len(after.metadata))
        if after != before or self.name:
            put_details(unit, server.uuid, after)
            unit.servers.put(replace(server, name=self.name or server.name, updated_at=unit.now))
        return before, after


@dataclass(frozen=True, slots=True)
class Logged:
    """Make an edit, and add it to the server's instance actions as one that has ended."""

    change: EditServer
    name: str
    request_id: str
    project_id: str
    user_id: str

    def declare(self, prefetch: Prefetch) -> None:
        self.change.declare(prefetch)

    def apply(self, unit: UnitOfWork) -> None:
        before, after = self.change.apply(unit)
        if after != before:
            request = self.name, self.request_id, self.project_id, self.user_id
            unit.actions.put(
                Action(
                    str(uuid.uuid4()), self.change.server.uuid, *request, unit.now, unit.now, None
                )
            )


@dataclass(frozen=True, slots=True)
class ResetStatus:
    """Record a server as ACTIVE or in ERROR, on an operator's word. Its guest is not touched."""

    server_uuid: str
    status: Status

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.servers.add(self.server_uuid)

    def apply(self, unit: UnitOfWork) -> None:
        server = existing_server(unit, self.server_uuid)
        cannot = f"Cannot reset the state of the server {server.uuid}"
        if operation := unit.operations.get(server.uuid):
            raise Conflict(f"{cannot} during its {operation.step} step, which ends by itself.")
        if (server.host_uuid is None and server.status is not self.status) or server.is_shelved:
            raise Conflict(f"{cannot}: it is on no host.")
        fault = server.fault if self.status is Status.ERROR else None
        unit.servers.put(
            replace(server, status=self.status, state=None, fault=fault, updated_at=unit.now)
        )
