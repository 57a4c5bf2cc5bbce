"""The conductor's client of the scheduler, which keeps one project from filling its queue."""

from collections.abc import Sequence

from ..concurrency import ProjectSlots
from ..objects import RequestSpec
from ..objects.primitives import Json
from ..rpc import Context, Transport
from ..rpc.scheduler import SchedulerAPI
from ..settings import Settings

# More would only wait in the scheduler's queue, ahead of other projects' calls.
MAX_CALLS_PER_PROJECT = 256


class FairSchedulerClient(SchedulerAPI):
    """Holds back a project's call while too many of its others are unanswered."""

    def __init__(self, transport: Transport, settings: Settings) -> None:
        super().__init__(transport, settings)
        self._calls = ProjectSlots(MAX_CALLS_PER_PROJECT)

    async def select_as_primitives(
        self, context: Context, spec: RequestSpec | Json, instance_uuids: Sequence[str] | None
    ) -> list[list[Json]]:
        async with self._calls.slot(context.project_id or ""):
            return await super().select_as_primitives(context, spec, instance_uuids)
