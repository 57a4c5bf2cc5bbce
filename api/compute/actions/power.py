"""The actions that stop, start, reboot, pause, suspend and shelve a guest."""

from collections.abc import Awaitable, Callable
from typing import Literal

from ....objects.messages.servers import Task
from ...common.bodies import Body
from .request import ActionRequest


class Reboot(Body):
    """The arguments of the ``reboot`` action."""

    type: Literal["SOFT", "Soft", "soft", "HARD", "Hard", "hard"]


def handler_of(task: Task) -> Callable[[ActionRequest], Awaitable[None]]:
    """Return the handler of an action that has no arguments, and starts one task."""
    return lambda action: _run(action, task)


async def reboot(action: ActionRequest) -> None:
    is_hard = action.read(Reboot).type.upper() == "HARD"
    await _run(action, Task.HARD_REBOOT if is_hard else Task.REBOOT)


async def _run(action: ActionRequest, task: Task) -> None:
    await action.backend.conductor.run_task(action.context, action.server.uuid, task)
