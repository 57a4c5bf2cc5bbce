"""``POST /servers/{id}/action``: the route, and the table of its actions.

Each handler takes a ``request.ActionRequest``. Start with ``power``.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import APIRouter, Request, Response

from ....objects.errors import InvalidRequest
from ....objects.messages.servers import Task
from ...common.auth import AnyUser, RpcContext
from ...common.backend import TheBackend
from ...common.microversions import Microversion
from ..access import VisibleServer, check_unlocked
from . import moves, power, rebuild, records, shelving
from .request import ActionRequest

router = APIRouter()

_ACTIONS: dict[str, Callable[[ActionRequest], Awaitable[Response | None]]] = {
    "os-stop": power.handler_of(Task.STOP),
    "os-start": power.handler_of(Task.START),
    "reboot": power.reboot,
    "pause": power.handler_of(Task.PAUSE),
    "unpause": power.handler_of(Task.UNPAUSE),
    "suspend": power.handler_of(Task.SUSPEND),
    "resume": power.handler_of(Task.RESUME),
    "rebuild": rebuild.rebuild,
    "shelve": power.handler_of(Task.SHELVE),
    "shelveOffload": shelving.offload,
    "unshelve": shelving.unshelve,
    "resize": moves.resize,
    "confirmResize": moves.confirm,
    "revertResize": moves.revert,
    "migrate": moves.migrate,
    "os-migrateLive": moves.migrate_live,
    "evacuate": moves.evacuate,
    "lock": records.lock,
    "unlock": records.unlock,
    "os-resetState": records.reset_state,
    "forceDelete": records.force_delete,
    "restore": records.restore,
}


@router.post("/servers/{server_id}/action", status_code=202)
async def act(
    listed: VisibleServer,
    body: dict[str, Any],
    request: Request,
    caller: AnyUser,
    context: RpcContext,
    backend: TheBackend,
    version: Microversion,
) -> Response:
    """Stop, start, rebuild, shelve, move or lock a server, as the body's one key says."""
    if len(body) != 1:
        raise InvalidRequest(f"The body must hold one action, not {len(body)}.")
    [(name, arguments)] = body.items()
    if name not in _ACTIONS:
        known = ", ".join(_ACTIONS)
        raise InvalidRequest(f'The action "{name[:80]}" is not supported. These are: {known}.')
    if name not in ("lock", "unlock"):
        check_unlocked(caller, listed)
    action = ActionRequest(listed.server, arguments, request, caller, context, backend, version)
    return await _ACTIONS[name](action) or Response(status_code=202)
