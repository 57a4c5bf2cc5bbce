"""The conductor's RPC methods that stop, start, rebuild, shelve and unshelve servers."""

from oslo_messaging import Target

from ...objects import ImageMeta, load
from ...objects.errors import InvalidRequest, Unavailable
from ...objects.messages.servers import Task
from ...rpc import RPC_FAILURES, Context, Json, rpc_method
from ...rpc.compute import ComputeAPI, first_version_with, pinned_cap
from ...rpc.conductor import NO_TASKS, ConductorAPI, check_upgraded, too_old
from ...rpc.levels import Levels
from ...rpc.scheduler import SchedulerAPI
from ...rpc.versions import is_compatible
from ...settings import Settings
from ...store import Store
from ..operations.steps import OperationLimits
from ..operations.tasks import OpenTask
from ..operations.unshelve import OpenUnshelve
from ..request_specs import spec_for_rebuild
from ..runner import OperationRunner
from .arguments import Name, Uuid, requester_of


class TasksEndpoint:
    """Starts the tasks that a server's own host does, and unshelves."""

    target = Target(version=max(ConductorAPI.VERSIONS))

    def __init__(
        self,
        settings: Settings,
        store: Store,
        runner: OperationRunner,
        levels: Levels,
        scheduler: SchedulerAPI,
    ) -> None:
        self._limits = OperationLimits.of(settings)
        self._store = store
        self._runner = runner
        self._levels = levels
        self._scheduler = scheduler

    @rpc_method
    async def run_task(self, context: Context, uuid: Uuid, server_uuid: Uuid, task: Task) -> None:
        if task is Task.REBUILD:
            raise InvalidRequest("A rebuild needs an image. Call rebuild_server.")
        opening = await self._opening(context, uuid, server_uuid, task)
        self._runner.start(await self._store.write(opening))

    @rpc_method
    async def rebuild_server(
        self, context: Context, uuid: Uuid, server_uuid: Uuid, image: Json, name: Name | None
    ) -> None:
        """Rebuild a server in place, if the scheduler accepts the image on its host."""
        image = load(image, expected=ImageMeta).obj_to_primitive()
        opening = await self._opening(context, uuid, server_uuid, Task.REBUILD, image, name)
        for due in await self._store.read(opening):  # a read makes the checks, and stores nothing
            spec = spec_for_rebuild(due).primitive
            try:
                await self._scheduler.select_destinations(context, spec, [server_uuid])
            except RPC_FAILURES as error:
                raise Unavailable(f"The scheduler could not check the image: {error}") from None
        self._runner.start(await self._store.write(opening))

    @rpc_method
    async def unshelve_server(
        self,
        context: Context,
        uuid: Uuid,
        server_uuid: Uuid,
        host: Name | None,
        zone: Name | None,
        any_zone: bool,
    ) -> None:
        self._check_can_start(context)
        requester = requester_of(context)
        opening = OpenUnshelve(self._limits, uuid, server_uuid, requester, host, zone, any_zone)
        self._runner.start(await self._store.write(opening))

    async def _opening(
        self,
        context: Context,
        uuid: str,
        server_uuid: str,
        task: Task,
        image: Json | None = None,
        name: str | None = None,
    ) -> OpenTask:
        """Return the change that starts a task."""
        self._check_can_start(context)
        return OpenTask(
            self._limits,
            uuid,
            server_uuid,
            task,
            requester_of(context),
            await self._runner.refresh_silent_hosts(),
            first_version_with(ComputeAPI.TASKS),
            image,
            name,
        )

    def _check_can_start(self, context: Context) -> None:
        """Raise if a service could not read the steps, or if this conductor is overloaded."""
        check_upgraded(self._levels, NO_TASKS)
        if not is_compatible(cap := pinned_cap(self._levels), ComputeAPI.TASKS):
            raise too_old(NO_TASKS, "compute", cap, ComputeAPI.TASKS)
        self._runner.admission.check(requester_of(context).project_id)
