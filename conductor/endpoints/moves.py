"""The conductor's RPC methods about moves."""

from typing import Annotated

import orjson
from oslo_messaging import Target
from pydantic import Field

from ...objects import Flavor, RequestSpec, load, read_spec
from ...objects.errors import Conflict, InvalidRequest
from ...objects.messages.servers import Attempt, MigrationInfo, MoveKind
from ...providers.request.from_spec import resource_request
from ...rpc import Context, Json, rpc_method
from ...rpc.compute import ComputeAPI, first_version_with_moves, pinned_cap
from ...rpc.conductor import ConductorAPI, too_old_for_moves
from ...rpc.levels import Levels
from ...rpc.versions import is_compatible
from ...settings import Settings
from ...store import Store
from ..operations.leases import OperationLimits
from ..operations.lookups import DescribeMigrations, IsDue
from ..operations.move import Decide, OpenMove
from ..runner import OperationRunner
from .arguments import MAX_SERVERS, Name, Uuid, requester_of

_SCHEDULER_WITH_OBJECTS = "4.3"  # the dicts before it cannot name a destination


class MovesEndpoint:
    target = Target(version=max(ConductorAPI.VERSIONS))

    def __init__(
        self, settings: Settings, store: Store, steps: OperationRunner, levels: Levels
    ) -> None:
        self._may_stay = settings.default.allow_resize_to_same_host
        self._rules = OperationLimits.of(settings)
        self._store = store
        self._steps = steps
        self._levels = levels

    @rpc_method
    async def move_server(
        self,
        context: Context,
        uuid: Uuid,
        server_uuid: Uuid,
        kind: MoveKind,
        host: Name | None,
        flavor: Json | None,
    ) -> None:
        if (flavor is None) == (kind is MoveKind.RESIZE):
            raise InvalidRequest("A resize needs a flavor, and no other move takes one.")
        self._check_versions()
        self._steps.check_room()
        opening = OpenMove(
            self._rules,
            uuid,
            server_uuid,
            kind,
            requester_of(context),
            await self._steps.learn_silent_hosts(),
            first_version_with_moves(),
            host,
            None if flavor is None else _checked(flavor, server_uuid),
            may_stay=self._may_stay and kind is MoveKind.RESIZE,
        )
        self._steps.start(await self._store.write(opening))

    @rpc_method
    async def decide_resize(
        self, context: Context, uuid: Uuid, server_uuid: Uuid, keep: bool
    ) -> None:
        silent = await self._steps.learn_silent_hosts()
        decision = Decide(self._rules, uuid, server_uuid, keep, requester_of(context), silent)
        self._steps.start(await self._store.write(decision))

    @rpc_method
    async def get_migrations(
        self, context: Context, uuids: Annotated[list[Uuid], Field(max_length=MAX_SERVERS)]
    ) -> list[MigrationInfo]:
        return await self._store.read(DescribeMigrations(uuids))

    @rpc_method
    async def is_step_due(self, context: Context, host_uuid: Uuid, attempt: Attempt) -> bool:
        return await self._store.read(IsDue(host_uuid, attempt))

    def _check_versions(self) -> None:
        """Services from before moves read the same tables, and would not know their words."""
        levels = self._levels
        for kind, cap, least in (
            ("conductor", levels.cap("conductor"), ConductorAPI.MOVES),
            ("compute", pinned_cap(levels), ComputeAPI.MOVES),
            ("scheduler", levels.cap("scheduler"), _SCHEDULER_WITH_OBJECTS),
        ):
            if not is_compatible(cap, least):
                raise too_old_for_moves(kind, cap, least)
        if (oldest := levels.oldest.get("scheduler")) and oldest < first_version_with_moves():
            raise Conflict(
                f"Servers cannot be moved while a scheduler of service version {oldest} is "
                "running. Finish the upgrade first."
            )


def _checked(flavor: Json, server_uuid: str) -> str:
    """Return a flavor as it is stored, having made sure that it can be asked for."""
    spec = RequestSpec.for_build(
        instance_uuid=server_uuid, flavor=load(flavor, expected=Flavor), project_id="", user_id=""
    ).obj_to_primitive()
    resource_request(read_spec(spec))
    return orjson.dumps(spec["nova_object.data"]["flavor"]).decode()
