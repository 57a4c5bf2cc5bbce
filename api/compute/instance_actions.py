"""``os-instance-actions``: the history of requests on a server. Only admins are shown hosts."""

from fastapi import APIRouter, Request

from ...objects.errors import NotFound
from ...objects.primitives import Json
from ...store.queries import history
from ...store.queries.paging import Window
from ...store.records import Action, Event, Server
from ..common.auth import AnyUser, Caller
from ..common.backend import Backend, TheBackend
from ..common.microversions import Microversion, Version
from ..common.paging import Paging
from .access import host_id, visible_fault, visible_server
from .history import ChangedWhen, as_shown, precise_timestamp
from .versions import as_of, check_fields, since

router = APIRouter(prefix="/servers/{server_id}/os-instance-actions")

_FIELDS = {"updated_at": since(58), "host": since(62), "hostId": since(62), "details": since(84)}
_PARAMETERS = {
    **dict.fromkeys(("limit", "marker", "changes-since"), since(58)),
    "changes-before": since(66),
}


@router.get("")
async def list_actions(
    server_id: str,
    request: Request,
    caller: AnyUser,
    backend: TheBackend,
    version: Microversion,
    pager: Paging,
    changed: ChangedWhen,
) -> Json:
    check_fields(version, _PARAMETERS, request.query_params)
    server = await _server(backend, caller, version, server_id)
    wanted = history.ActionFilter(server.uuid, updated=as_shown(changed))
    window = pager.window if version >= (2, 58) else Window()
    found = await history.list_actions(backend.store, wanted, window)
    shown = [_action(version, each) for each in found.items]
    return {"instanceActions": shown, **pager.links("links", found.next_marker)}


@router.get("/{request_id}")
async def show_action(
    server_id: str,
    request_id: str,
    request: Request,
    caller: AnyUser,
    backend: TheBackend,
    version: Microversion,
) -> Json:
    server = await _server(backend, caller, version, server_id)
    wanted = history.ActionFilter(server.uuid, request_id)
    if not (found := (await history.list_actions(backend.store, wanted, Window(1))).items):
        raise NotFound(f"The server {server.uuid} has no action {request_id[:255]}.")
    shown = _action(version, found[0])
    if caller.is_admin or version >= (2, 51):
        events = (_event(request, caller, server, event) for event in reversed(found[0].events))
        shown["events"] = [as_of(version, _FIELDS, event) for event in events]
    return {"instanceAction": shown}


async def _server(backend: Backend, caller: Caller, version: Version, uuid: str) -> Server:
    """Return the server whose actions are asked for. From 2.21, it may be a deleted one."""
    return await visible_server(backend.store, caller, uuid, even_deleted=version >= (2, 21))


def _action(version: Version, action: Action) -> Json:
    fields = {
        "action": action.name,
        "instance_uuid": action.server_uuid,
        "request_id": action.request_id,
        "user_id": action.user_id,
        "project_id": action.project_id,
        "start_time": precise_timestamp(action.started_at),
        "updated_at": precise_timestamp(action.updated_at),
        "message": "Error" if action.failure and not action.open_for else None,
    }
    return as_of(version, _FIELDS, fields)


def _event(request: Request, caller: Caller, server: Server, event: Event) -> Json:
    ended = event.finished_at
    fields = {
        "event": event.name,
        "start_time": precise_timestamp(event.started_at),
        "finish_time": None if ended is None else precise_timestamp(ended),
        "result": None if ended is None else "Error" if event.failure else "Success",
        "hostId": host_id(request, server, event.host),
        "details": event.failure and visible_fault(caller, event.failure),
    }
    if caller.is_admin:
        return fields | {"host": event.host or "", "traceback": None}
    if event.host and event.failure:  # a driver's message may name hosts or paths
        fields["details"] = "The step failed on its host."
    return fields
