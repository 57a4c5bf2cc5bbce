"""Listing, showing, updating and deleting servers."""

from dataclasses import replace

from fastapi import APIRouter, Request

from ...objects.messages.servers import ServerDetails
from ...objects.primitives import Json
from ...store.queries import servers
from ...store.servers.details import EditServer
from ..common.auth import AnyUser, RpcContext
from ..common.backend import TheBackend
from ..common.bodies import Body
from ..common.microversions import Microversion
from ..common.paging import Paging
from . import server_views
from .access import VisibleServer, check_unlocked, find_server
from .server_fields import ServerFields, default_hostname
from .server_filters import MORE_PARAMETERS, WantedServers
from .server_order import ServerOrder

router = APIRouter(prefix="/servers")


class UpdateServer(Body):
    """The body of a request to rename a server, or to change its details."""

    server: ServerFields


@router.get("", openapi_extra=MORE_PARAMETERS)
@router.get("/detail", openapi_extra=MORE_PARAMETERS)
async def list_servers(
    request: Request,
    caller: AnyUser,
    backend: TheBackend,
    version: Microversion,
    pager: Paging,
    wanted: WantedServers,
    order: ServerOrder,
) -> Json:
    default_zone = backend.settings.default.default_availability_zone
    window = replace(pager.window, sort=order)
    found = await servers.list_servers(backend.store, wanted, window, default_zone)
    if request.scope["path"].endswith("/detail"):
        shown = [server_views.detail(request, version, caller, each) for each in found.items]
    else:
        shown = [server_views.summary(request, each) for each in found.items]
    return pager.page("servers", shown, found.next_marker)


@router.get("/{server_id}")
async def show_server(
    listed: VisibleServer, request: Request, caller: AnyUser, version: Microversion
) -> Json:
    return {"server": server_views.detail(request, version, caller, listed, alone=True)}


@router.get("/{server_id}/ips")
async def list_addresses(listed: VisibleServer) -> Json:
    return {"addresses": server_views.addresses(listed)}


@router.get("/{server_id}/os-security-groups")
async def list_security_groups(listed: VisibleServer) -> Json:
    """Without networks a server has none. Ansible asks each time that it finds a server."""
    return {"security_groups": []}


@router.put("/{server_id}")
async def update_server(
    body: UpdateServer,
    listed: VisibleServer,
    request: Request,
    caller: AnyUser,
    backend: TheBackend,
    version: Microversion,
) -> Json:
    server, fields = listed.server, body.server
    fields.check(version, {})

    def edit(details: ServerDetails) -> ServerDetails:
        if fields.name and not details.hostname:  # a new name does not change it
            details = replace(details, hostname=default_hostname(server.name, server.uuid))
        return fields.applied_to(details)

    await backend.store.write(EditServer(server, edit, fields.name))
    updated = await find_server(server.uuid, caller, backend)
    return {"server": server_views.after_change(request, version, caller, updated)}


@router.delete("/{server_id}", status_code=204)
async def delete_server(
    listed: VisibleServer, caller: AnyUser, context: RpcContext, backend: TheBackend
) -> None:
    check_unlocked(caller, listed)
    await backend.conductor.delete_server(context, listed.server.uuid)
