"""The conductor's RPC methods about servers."""

import uuid
from typing import Annotated

from oslo_messaging import Target
from pydantic import Field

from ...objects import SerializedSpec, backport
from ...objects.errors import InvalidRequest
from ...objects.messages.servers import (
    Attempt,
    ServerDetails,
    ServerInfo,
    Status,
    reservation_id_of,
)
from ...rpc import Context, Json, rpc_method
from ...rpc.conductor import ConductorAPI
from ...settings import Settings
from ...store import Store
from ...store.records import Server
from ...store.servers.details import NO_DETAILS
from ..operations.actions import Requester
from ..operations.build import OpenBuild
from ..operations.delete import OpenDelete
from ..operations.leases import RecordResult
from ..operations.lookups import DescribeServers, FindDisowned
from ..operations.steps import OperationLimits
from ..request_specs import new_spec
from ..runner import OperationRunner
from .arguments import MAX_SERVERS, Name, Text, Uuid, Uuids, requester_of


class ServersEndpoint:
    """Starts builds and deletes, and takes the agents' results."""

    target = Target(version=max(ConductorAPI.VERSIONS))

    def __init__(self, settings: Settings, store: Store, runner: OperationRunner) -> None:
        self._default_zone = settings.default.default_schedule_zone
        self._limits = OperationLimits.of(settings)
        self._store = store
        self._runner = runner

    @rpc_method
    async def build_servers(
        self,
        context: Context,
        servers: Annotated[dict[Uuid, Name], Field(min_length=1, max_length=MAX_SERVERS)],
        flavor: Json,
        image: Json | None,
        zone: Name | None,
        group: Json | None,
        hints: dict[Name, list[Name]],
        force_hosts: tuple[Name, ...],
        details: ServerDetails = NO_DETAILS,
        min_count: Annotated[int, Field(ge=1, le=MAX_SERVERS)] | None = None,
    ) -> None:
        """Make the RequestSpec, store it with each new server, and start to schedule them."""
        if min_count and min_count > len(servers):
            raise InvalidRequest("min_count may not be more than the number of servers.")
        requester = requester_of(context)
        spec = new_spec(flavor, image, group, next(iter(servers))).replace(
            project_id=requester.project_id,
            user_id=requester.user_id,
            availability_zone=zone or (None if force_hosts else self._default_zone),
            scheduler_hints=hints,
        )
        async with self._runner.admission.admitting(requester.project_id, len(servers)):
            context.check_caller()
            opening = OpenBuild(
                self._limits,
                str(uuid.uuid4()),
                _records(servers, spec, requester, self._store.clock()),
                force_hosts,
                context.request_id,
                details,
                min_count,
            )
            self._runner.start(await self._store.write(opening))

    @rpc_method
    async def delete_server(self, context: Context, server_uuid: Uuid) -> None:
        silent, requester = self._runner.silent_hosts, requester_of(context)
        opening = OpenDelete(self._limits, str(uuid.uuid4()), server_uuid, silent, requester)
        self._runner.start(await self._store.write(opening))

    @rpc_method
    async def get_servers(self, context: Context, uuids: Uuids) -> list[ServerInfo]:
        return await self._store.read(DescribeServers(uuids))

    @rpc_method
    async def report_result(
        self, context: Context, host_uuid: Uuid, attempt: Attempt, failure: Text | None
    ) -> bool:
        """Take the result of an agent's step, and return whether the server is on that host."""
        silent = self._runner.silent_hosts
        result = RecordResult(self._limits, host_uuid, attempt, failure, silent, context.holder)
        due, owned = await self._store.write(result)
        self._runner.start(due)
        return owned

    @rpc_method
    async def find_disowned(self, context: Context, host_uuid: Uuid, guests: Uuids) -> list[str]:
        """Return those of its guests that a host must remove."""
        return await self._store.read(FindDisowned(host_uuid, guests))

    @rpc_method
    async def object_backport_versions(
        self, context: Context, objinst: Json, object_versions: dict[str, str]
    ) -> Json:
        """Return an object in the older versions that the caller knows."""
        return backport(objinst, object_versions)


def _records(
    names: dict[str, str], spec: SerializedSpec, requester: Requester, now: float
) -> list[Server]:
    """Return the records of a request's servers, whose names are given by UUID."""
    reservation_id = reservation_id_of(next(iter(names)))
    return [
        Server(
            server_uuid,
            name,
            requester.project_id,
            requester.user_id,
            Status.BUILD,
            spec.replace(instance_uuid=server_uuid).to_json(),
            created_at=now - (len(names) - 1 - index) * 1e-6,  # lists have the last first
            updated_at=now,
            reservation_id=reservation_id,
            launch_index=index,
        )
        for index, (server_uuid, name) in enumerate(names.items())
    ]
