"""The actions that lock, unlock, reset and delete a server."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from ....objects.errors import Conflict
from ....objects.messages.servers import ServerDetails, Status
from ....store.servers.details import EditServer, Logged, ResetStatus
from ...common.bodies import Body, Text
from ..versions import since
from .request import ActionRequest

_OWNER, _ADMIN = "owner", "admin"


class Lock(Body):
    """The arguments of the ``lock`` action."""

    locked_reason: Text | None = None


class ResetState(Body):
    """The arguments of the ``os-resetState`` action."""

    state: Literal["active", "error"]


async def lock(action: ActionRequest) -> None:
    reason = action.read(Lock, locked_reason=since(73)).locked_reason if action.body else None
    by = _OWNER if action.caller.project_id == action.server.project_id else _ADMIN

    def edit(details: ServerDetails) -> ServerDetails:
        if details.locked_by and by == _OWNER:  # else the owner could take over an admin's lock
            return details
        return replace(details, locked_by=by, locked_reason=reason)

    await _edit(action, "lock", edit)


async def unlock(action: ActionRequest) -> None:
    def edit(details: ServerDetails) -> ServerDetails:
        if details.locked_by == _ADMIN:
            action.caller.must_be_admin("unlock a server that an admin has locked")
        return replace(details, locked_by=None, locked_reason=None)

    await _edit(action, "unlock", edit)


async def reset_state(action: ActionRequest) -> None:
    action.caller.must_be_admin("reset a server's state")
    status = Status(action.read(ResetState).state.upper())
    await action.backend.store.write(ResetStatus(action.server.uuid, status))


async def force_delete(action: ActionRequest) -> None:
    await action.backend.conductor.delete_server(action.context, action.server.uuid)


async def restore(action: ActionRequest) -> None:
    raise Conflict(
        f"Cannot restore the server {action.server.uuid}: it is not soft-deleted. Every delete "
        "is final."
    )


async def _edit(
    action: ActionRequest, name: str, edit: Callable[[ServerDetails], ServerDetails]
) -> None:
    asker = action.context.request_id, action.caller.project_id, action.caller.user_id
    await action.backend.store.write(Logged(EditServer(action.server, edit), name, *asker))
