"""The conductor's RPC methods."""

import contextlib
import uuid
from collections.abc import AsyncIterator
from typing import Annotated

from oslo_messaging import Target
from pydantic import Field

from ..objects import Flavor, ImageMeta, InstanceGroup, RequestSpec, backport, load
from ..objects.server import Attempt, ServerInfo, Status
from ..providers import Provider
from ..providers.host import Host, Hypervisor
from ..providers.tree import check_provider
from ..rpc import Context, Json, RpcServer, Transport, rpc_method
from ..rpc.compute import ComputeAPI
from ..rpc.conductor import ConductorAPI
from ..rpc.scheduler import SchedulerAPI
from ..settings import Settings
from ..store import Store
from ..store.hosts import Register, SetDisabled
from ..store.operations import Finish, OpenBuild, OpenDelete, Rules
from ..store.records import UNKNOWN_OWNER, Server
from ..store.servers import Describe, FindDisowned
from ..store.trees import ReadTrees, UpdateTrees
from .arguments import MOST_PROVIDERS, MOST_SERVERS, Name, Text, Uuid
from .heartbeats import Heartbeats
from .specs import lasting_specs
from .steps import Steps

Uuids = Annotated[list[Uuid], Field(max_length=MOST_SERVERS)]


class Conductor:
    target = Target(version=max(ConductorAPI.VERSIONS))

    def __init__(
        self, settings: Settings, store: Store, steps: Steps, heartbeats: Heartbeats
    ) -> None:
        self._default_zone = settings.default.default_schedule_zone
        self._rules = Rules.of(settings)
        self._store = store
        self._steps = steps
        self._heartbeats = heartbeats

    @rpc_method
    async def build_servers(
        self,
        context: Context,
        servers: Annotated[dict[Uuid, Name], Field(min_length=1, max_length=MOST_SERVERS)],
        flavor: Json,
        image: Json | None,
        zone: Name | None,
        group: Json | None,
        hints: dict[Name, list[Name]],
        force_hosts: tuple[Name, ...],
    ) -> None:
        self._steps.check_room()
        project_id, user_id = context.project_id or UNKNOWN_OWNER, context.user_id or UNKNOWN_OWNER
        spec = RequestSpec.for_build(
            instance_uuid=next(iter(servers)),
            flavor=load(flavor, expected=Flavor),
            image=load(image, expected=ImageMeta) if image else None,
            project_id=project_id,
            user_id=user_id,
            availability_zone=zone or self._default_zone,
            instance_group=load(group, expected=InstanceGroup) if group else None,
            scheduler_hints=hints,
        )
        now = self._store.clock()
        records = [
            Server(server_uuid, name, project_id, user_id, Status.BUILD, lasting, now, now)
            for (server_uuid, name), lasting in zip(
                servers.items(), lasting_specs(spec, list(servers)), strict=True
            )
        ]
        opening = OpenBuild(self._rules, str(uuid.uuid4()), records, force_hosts)
        self._steps.start(await self._store.write(opening))

    @rpc_method
    async def delete_server(self, context: Context, server_uuid: Uuid) -> None:
        opening = OpenDelete(self._rules, str(uuid.uuid4()), server_uuid, self._steps.silent_hosts)
        self._steps.start(await self._store.write(opening))

    @rpc_method
    async def get_servers(self, context: Context, uuids: Uuids) -> list[ServerInfo]:
        return await self._store.read(Describe(uuids))

    @rpc_method
    async def set_host_disabled(
        self, context: Context, host: Name, disabled: bool, reason: Text | None
    ) -> None:
        await self._store.write(SetDisabled(host, disabled, reason))

    @rpc_method
    async def register_host(
        self, context: Context, agent_uuid: Uuid, name: Name, hypervisor: Hypervisor
    ) -> Host:
        host = await self._store.write(Register(agent_uuid, name, hypervisor))
        await self._heartbeats.record_now(host.uuid)
        return host

    @rpc_method
    async def get_provider_tree(self, context: Context, host_uuid: Uuid) -> list[Provider]:
        return await self._store.read(ReadTrees(host_uuid))

    @rpc_method
    async def update_provider_tree(
        self,
        context: Context,
        host_uuid: Uuid,
        changed: Annotated[list[Provider], Field(max_length=MOST_PROVIDERS)],
        removed: Annotated[dict[Uuid, int], Field(max_length=MOST_PROVIDERS)],
    ) -> None:
        for provider in changed:
            check_provider(provider)
        await self._store.write(UpdateTrees(host_uuid, changed, removed))

    @rpc_method
    async def report_result(
        self, context: Context, host_uuid: Uuid, attempt: Attempt, failure: Text | None
    ) -> bool:
        tasks, owned = await self._store.write(Finish(self._rules, host_uuid, attempt, failure))
        self._steps.start(tasks)
        return owned

    @rpc_method
    async def find_disowned(self, context: Context, host_uuid: Uuid, guests: Uuids) -> list[str]:
        return await self._store.read(FindDisowned(host_uuid, guests))

    @rpc_method
    async def object_backport_versions(
        self, context: Context, objinst: Json, object_versions: dict[str, str]
    ) -> Json:
        return backport(objinst, object_versions)


@contextlib.asynccontextmanager
async def serve_conductor(
    settings: Settings, transport: Transport, store: Store
) -> AsyncIterator[None]:
    scheduler, compute = SchedulerAPI(transport, settings), ComputeAPI(transport, settings)
    async with (
        Steps(store, Rules.of(settings), scheduler, compute) as steps,
        Heartbeats(store.liveness, ConductorAPI(transport, settings)) as heartbeats,
        RpcServer(
            transport, [heartbeats], topic=ConductorAPI.HEARTBEAT_TOPIC, durable_backlog=False
        ),
        RpcServer(
            transport, [Conductor(settings, store, steps, heartbeats)], topic=ConductorAPI.TOPIC
        ),
    ):
        yield
