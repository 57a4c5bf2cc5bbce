"""The conductor's RPC methods about moves."""

from oslo_messaging import Target

from ...objects import Flavor, RequestSpec, SerializedSpec, load
from ...objects.errors import Conflict, InvalidRequest
from ...objects.messages.servers import Attempt, MigrationInfo, MoveKind, OldCopy
from ...objects.primitives import flavor_of
from ...providers.request.from_spec import resource_request
from ...rpc import Context, Json, rpc_method
from ...rpc.compute import ComputeAPI, first_version_with, pinned_cap
from ...rpc.conductor import NO_MOVES, ConductorAPI, too_old
from ...rpc.levels import Levels
from ...rpc.versions import is_compatible
from ...settings import Settings
from ...store import Store
from ..operations.lookups import DescribeMigrations, IsDue
from ..operations.move import DecideResize, OpenMove
from ..operations.old_copies import FindStale, StopOldCopy
from ..operations.steps import OperationLimits
from ..runner import OperationRunner
from .arguments import Name, Uuid, Uuids, requester_of

_SCHEDULER_WITH_OBJECTS = "4.3"  # the legacy dicts of earlier versions cannot name a destination


class MovesEndpoint:
    """Starts resizes, migrations and evacuations, and confirms or reverts resizes."""

    target = Target(version=max(ConductorAPI.VERSIONS))

    def __init__(
        self, settings: Settings, store: Store, runner: OperationRunner, levels: Levels
    ) -> None:
        self._may_stay = settings.default.allow_resize_to_same_host
        self._live_aliases = settings.pci.live_migratable_aliases
        self._limits = OperationLimits.of(settings)
        self._store = store
        self._runner = runner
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
        stopped: bool = False,
    ) -> None:
        if (flavor is None) == (kind is MoveKind.RESIZE):
            raise InvalidRequest("A resize needs a flavor, and no other move takes one.")
        if stopped and kind is not MoveKind.EVACUATION:
            raise InvalidRequest("Only an evacuation can be asked to leave the server stopped.")
        self._check_versions(stopped)
        self._runner.admission.check(requester_of(context).project_id)
        opening = OpenMove(
            self._limits,
            uuid,
            server_uuid,
            kind,
            requester_of(context),
            await self._runner.refresh_silent_hosts(),
            first_version_with(ComputeAPI.MOVES),
            host,
            None if flavor is None else _flavor_to_store(flavor, server_uuid),
            may_stay=self._may_stay and kind is MoveKind.RESIZE,
            live_aliases=self._live_aliases,
            stopped=stopped,
        )
        self._runner.start(await self._store.write(opening))

    @rpc_method
    async def decide_resize(
        self, context: Context, uuid: Uuid, server_uuid: Uuid, keep: bool
    ) -> None:
        """Confirm a resize or a cold migration if ``keep`` is true, or else revert it."""
        silent = await self._runner.refresh_silent_hosts()
        decision = DecideResize(
            self._limits, uuid, server_uuid, keep, requester_of(context), silent
        )
        self._runner.start(await self._store.write(decision))

    @rpc_method
    async def get_migrations(self, context: Context, uuids: Uuids) -> list[MigrationInfo]:
        return await self._store.read(DescribeMigrations(uuids))

    @rpc_method
    async def is_step_due(self, context: Context, host_uuid: Uuid, attempt: Attempt) -> bool:
        """Return whether the operation still waits for this host to do this step."""
        return await self._store.read(IsDue(host_uuid, attempt, context.holder))

    @rpc_method
    async def find_stale(self, context: Context, host_uuid: Uuid, guests: Uuids) -> list[str]:
        """Return those of its guests that a host must remove or stop."""
        return await self._store.read(FindStale(host_uuid, guests))

    @rpc_method
    async def stop_old_copy(
        self, context: Context, host_uuid: Uuid, server_uuid: Uuid
    ) -> OldCopy | None:
        """Record that the source of an evacuation stops its copy, and describe that copy."""
        return await self._store.write(StopOldCopy(host_uuid, server_uuid))

    def _check_versions(self, stopped: bool) -> None:
        """Refuse a move while a service from before moves may be running.

        Such a service reads the same tables, and would not know a move's steps and statuses.
        """
        levels = self._levels
        for kind, cap, least in (
            ("conductor", levels.cap("conductor"), ConductorAPI.MOVES),
            ("compute", pinned_cap(levels), ComputeAPI.TASKS if stopped else ComputeAPI.MOVES),
            ("scheduler", levels.cap("scheduler"), _SCHEDULER_WITH_OBJECTS),
        ):
            if not is_compatible(cap, least):
                raise too_old(NO_MOVES, kind, cap, least)
        if (oldest := levels.oldest.get("scheduler")) and oldest < first_version_with(
            ComputeAPI.MOVES
        ):
            raise Conflict(
                f"Servers cannot be moved while a scheduler of service version {oldest} is "
                "running. Finish the upgrade first."
            )


def _flavor_to_store(flavor: Json, server_uuid: str) -> str:
    """Check that the scheduler could be asked for a flavor, and return it as JSON."""
    spec = RequestSpec.for_build(
        instance_uuid=server_uuid, flavor=load(flavor, expected=Flavor), project_id="", user_id=""
    )
    serialized = SerializedSpec.of(spec)
    resource_request(serialized.view())
    return flavor_of(serialized.to_json())
