"""Listing, showing and deleting servers."""

import orjson
from fastapi import APIRouter, Request

from ...objects.primitives import Json, fields_of
from ...store.queries import servers
from ...store.queries.paging import Window
from ...store.queries.servers import ListedServer, ServerFilter
from ..common.auth import AnyUser, Caller, RpcContext
from ..common.backend import Backend, TheBackend
from ..common.bodies import timestamp
from ..common.microversions import Microversion, Version
from ..common.paging import Paging
from .access import host_id, no_such_server, visible_fault, visible_server
from .fields import links
from .server_filters import WantedServers
from .versions import as_of, since

router = APIRouter(prefix="/servers")

_SPANS = {
    "locked": since(9),
    "description": since(19),
    "tags": since(26),
    "trusted_image_certificates": since(63),
    "server_groups": since(71),
    "locked_reason": since(73),
}
_VM_STATES = {
    "BUILD": "building",
    "ERROR": "error",
    "DELETED": "deleted",
    "VERIFY_RESIZE": "resized",
}
_TASK_STATES = {
    "schedule": "scheduling",
    "spawn": "spawning",
    "destroy": "deleting",
    "discard": "deleting",
}
_MOVING_STATES = {
    "RESIZE": "resize_migrating",
    "REVERT_RESIZE": "resize_reverting",
    "MIGRATING": "migrating",
    "REBUILD": "rebuilding",
}
_RUNNING, _NO_STATE = 1, 0


@router.get("")
@router.get("/detail")
async def list_servers(
    request: Request,
    caller: AnyUser,
    backend: TheBackend,
    version: Microversion,
    pager: Paging,
    wanted: WantedServers,
) -> Json:
    found = await _find(backend, wanted, pager.window)
    if request.scope["path"].endswith("/detail"):
        return pager.page("servers", [_detail(request, version, caller, each) for each in found])
    return pager.page("servers", [_summary(request, each) for each in found])


@router.get("/{server_id}")
async def show_server(
    server_id: str, request: Request, caller: AnyUser, backend: TheBackend, version: Microversion
) -> Json:
    found = await _find(backend, ServerFilter(uuid=server_id, deleted=False), Window())
    if not found or not caller.may_see(found[0].server.project_id):
        raise no_such_server(server_id)
    group = fields_of(fields_of(orjson.loads(found[0].server.request_spec)).get("instance_group"))
    groups = as_of(version, _SPANS, {"server_groups": [group["uuid"]] if "uuid" in group else []})
    return {"server": _detail(request, version, caller, found[0]) | groups}


@router.delete("/{server_id}", status_code=204)
async def delete_server(
    server_id: str, caller: AnyUser, context: RpcContext, backend: TheBackend
) -> None:
    server = await visible_server(backend.store, caller, server_id)
    await backend.conductor.delete_server(context, server.uuid)


async def _find(backend: Backend, wanted: ServerFilter, window: Window) -> list[ListedServer]:
    default_zone = backend.settings.default.default_availability_zone
    return await servers.list_servers(backend.store, wanted, window, default_zone)


def _summary(request: Request, listed: ListedServer) -> Json:
    server = listed.server
    return {"id": server.uuid, "name": server.name, "links": links(request, "servers", server.uuid)}


def _detail(request: Request, version: Version, caller: Caller, listed: ListedServer) -> Json:
    server = listed.server
    spec = fields_of(orjson.loads(server.request_spec))
    image = fields_of(spec.get("image")).get("id")
    vm_state = _VM_STATES.get(server.status, "active")
    task = _TASK_STATES.get(listed.step or "")
    fields = {
        **_summary(request, listed),
        "status": server.status,
        "tenant_id": server.project_id,
        "user_id": server.user_id,
        "created": timestamp(server.created_at),
        "updated": timestamp(server.updated_at),
        "flavor": _flavor(request, version, fields_of(spec["flavor"])),
        "image": {"id": image, "links": []} if image else "",
        "hostId": host_id(request, server, listed.host),
        "OS-EXT-AZ:availability_zone": listed.zone or spec.get("availability_zone") or "",
        "OS-EXT-STS:vm_state": vm_state,
        "OS-EXT-STS:task_state": task
        if task == "deleting"
        else _MOVING_STATES.get(server.status, task),
        "OS-EXT-STS:power_state": _RUNNING if vm_state in ("active", "resized") else _NO_STATE,
        # kilonova does not store these, so each has the value that Nova shows when it is unset.
        "addresses": {},
        "metadata": {},
        "tags": [],
        "description": None,
        "key_name": None,
        "locked": False,
        "locked_reason": None,
        "trusted_image_certificates": None,
        "OS-SRV-USG:launched_at": None,
        "OS-SRV-USG:terminated_at": None,
        "accessIPv4": "",
        "accessIPv6": "",
        "config_drive": "",
        "OS-DCF:diskConfig": "MANUAL",
        "os-extended-volumes:volumes_attached": [],
    }
    if caller.is_admin:
        fields["OS-EXT-SRV-ATTR:host"] = listed.host
        fields["OS-EXT-SRV-ATTR:hypervisor_hostname"] = listed.node
    if server.fault:
        message = visible_fault(caller, server.fault)
        fields["fault"] = {"code": 500, "message": message, "created": fields["updated"]}
    return as_of(version, _SPANS, fields)


def _flavor(request: Request, version: Version, flavor: Json) -> Json:
    if version < (2, 47):
        key = flavor.get("flavorid") or flavor.get("name") or ""
        return {"id": key, "links": links(request, "flavors", key)}
    return {
        "original_name": flavor.get("name"),
        "vcpus": flavor["vcpus"],
        "ram": flavor["memory_mb"],
        "disk": flavor.get("root_gb", 0),
        "ephemeral": flavor.get("ephemeral_gb", 0),
        "swap": flavor.get("swap", 0),
        "extra_specs": flavor.get("extra_specs", {}),
    }
