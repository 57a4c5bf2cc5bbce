"""Listing, showing and deleting servers."""

import hashlib
import re
from datetime import UTC, datetime
from typing import Annotated

import orjson
import sqlalchemy as sa
from fastapi import APIRouter, Depends, Query, Request

from ...objects.errors import InvalidRequest, NotFound
from ...objects.server import Status
from ...store import listings, schema
from ...store.listings import Condition, ListedServer, Window
from ..auth import AnyUser, Caller, RpcContext
from ..backend import Backend, TheBackend
from ..bodies import timestamp
from ..microversions import Microversion, Version
from ..paging import Paging
from .access import visible_fault, visible_server
from .fields import links
from .versions import Json, as_of, since

router = APIRouter(prefix="/servers")

_SPANS = {
    "locked": since(9),
    "description": since(19),
    "tags": since(26),
    "server_groups": since(71),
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


async def _conditions(
    caller: AnyUser,
    name: Annotated[str | None, Query(max_length=300)] = None,
    status: Annotated[list[str] | None, Query()] = None,
    uuid: str | None = None,
    host: str | None = None,
    node: str | None = None,
    user_id: str | None = None,
    project_id: str | None = None,
    tenant_id: str | None = None,
    all_tenants: bool | Annotated[str, Query(max_length=0)] = False,
    deleted: bool = False,
    changes_since: Annotated[datetime | None, Query(alias="changes-since")] = None,
    changes_before: Annotated[datetime | None, Query(alias="changes-before")] = None,
) -> list[Condition]:
    servers, everyone = schema.servers.c, all_tenants is not False
    project = project_id or tenant_id or (None if everyone else caller.project_id)
    if project != caller.project_id:
        caller.must_be_admin("list other projects' servers")
    if host is not None or node is not None:
        caller.must_be_admin("list servers by host")
    equal = (
        (servers.project_id, project),
        (servers.user_id, user_id),
        (servers.uuid, uuid),
        (schema.hosts.c.name, host),
        (schema.providers.c.name, node),
    )
    where = [column == value for column, value in equal if value is not None]
    statuses = {word.upper() for word in status or ()}
    if statuses:
        where.append(servers.status.in_([each for each in Status if each in statuses]))
    if deleted:
        where.append(servers.status == Status.DELETED)
    elif not (changes_since or changes_before or Status.DELETED in statuses):
        where.append(servers.status != Status.DELETED)
    if changes_since:
        where.append(servers.updated_at >= _seconds(changes_since))
    if changes_before:
        where.append(servers.updated_at <= _seconds(changes_before))
    if name:
        where.append(sa.or_(servers.name == name, servers.name.ilike(_like(name), escape="/")))
    return where


@router.get("")
@router.get("/detail")
async def list_servers(
    request: Request,
    caller: AnyUser,
    backend: TheBackend,
    version: Microversion,
    pager: Paging,
    where: Annotated[list[Condition], Depends(_conditions)],
) -> Json:
    found = await _find(backend, where, pager.window)
    if request.scope["path"].endswith("/detail"):
        return pager.page("servers", [_detail(request, version, caller, each) for each in found])
    return pager.page("servers", [_summary(request, each) for each in found])


@router.get("/{server_id}")
async def show_server(
    server_id: str, request: Request, caller: AnyUser, backend: TheBackend, version: Microversion
) -> Json:
    servers = schema.servers.c
    where = [servers.uuid == server_id, servers.status != Status.DELETED]
    found = await _find(backend, where, Window())
    if not found or not caller.may_see(found[0].server.project_id):
        raise NotFound(f"There is no server {server_id[:255]}.")
    return {"server": _detail(request, version, caller, found[0])}


@router.delete("/{server_id}", status_code=204)
async def delete_server(
    server_id: str, caller: AnyUser, context: RpcContext, backend: TheBackend
) -> None:
    server = await visible_server(backend.store, caller, server_id)
    await backend.conductor.delete_server(context, server.uuid)


async def _find(backend: Backend, where: list[Condition], window: Window) -> list[ListedServer]:
    default_zone = backend.settings.default.default_availability_zone
    return await listings.list_servers(backend.store, where, window, default_zone)


def _seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _like(pattern: str) -> str:
    """Translate the part of a regular expression that every database can match quickly."""
    wildcards = {".*": "%", ".": "_"}
    start, end = "" if pattern.startswith("^") else "%", "" if pattern.endswith("$") else "%"
    parts = re.findall(r"\\.|\.\*|.", pattern.removeprefix("^").removesuffix("$"), re.DOTALL)
    literal = (wildcards.get(part) or re.sub(r"[%_/]", r"/\g<0>", part[-1]) for part in parts)
    if parts.count(".*") > 3:
        raise InvalidRequest("name may hold .* at most three times.")
    return start + "".join(literal) + end


def _summary(request: Request, listed: ListedServer) -> Json:
    server = listed.server
    return {"id": server.uuid, "name": server.name, "links": links(request, "servers", server.uuid)}


def _detail(request: Request, version: Version, caller: Caller, listed: ListedServer) -> Json:
    server = listed.server
    spec = _data(orjson.loads(server.request_spec))
    image, group = _data(spec.get("image")).get("id"), _data(spec.get("instance_group")).get("uuid")
    vm_state = _VM_STATES.get(server.status, "active")
    task = _TASK_STATES.get(listed.step or "")
    host_id = hashlib.sha224(f"{server.project_id}{server.host_uuid}".encode()).hexdigest()
    fields = {
        **_summary(request, listed),
        "status": server.status,
        "tenant_id": server.project_id,
        "user_id": server.user_id,
        "created": timestamp(server.created_at),
        "updated": timestamp(server.updated_at),
        "flavor": _flavor(request, version, _data(spec["flavor"])),
        "image": {"id": image, "links": []} if image else "",
        "hostId": host_id if listed.host else "",
        "server_groups": [group] if group else [],
        "OS-EXT-AZ:availability_zone": listed.zone or spec.get("availability_zone") or "",
        "OS-EXT-STS:vm_state": vm_state,
        "OS-EXT-STS:task_state": task
        if task == "deleting"
        else _MOVING_STATES.get(server.status, task),
        "OS-EXT-STS:power_state": _RUNNING if vm_state in ("active", "resized") else _NO_STATE,
        # What kilonova does not keep, as Nova shows a server that has none of it.
        "addresses": {},
        "metadata": {},
        "tags": [],
        "description": None,
        "key_name": None,
        "locked": False,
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


def _data(primitive: Json | None) -> Json:
    """Hydrating a page of RequestSpecs would take longer than all the rest of the request."""
    return primitive["nova_object.data"] if primitive else {}
