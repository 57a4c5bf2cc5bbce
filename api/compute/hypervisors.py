"""``os-hypervisors``: each is the root of a provider tree, with usage summed from claims."""

from datetime import UTC, datetime
from typing import Annotated

import orjson
from fastapi import APIRouter, Depends, Query, Request

from ...objects.errors import InvalidRequest, NotFound
from ...objects.primitives import Json
from ...store import Store
from ...store.queries.hosts import (
    ListedNode,
    NodeFilter,
    NodeTotals,
    list_nodes,
    node_uuids,
    sum_nodes,
)
from ...store.queries.listing import Page
from ...store.queries.paging import Window
from ..common.auth import require_admin
from ..common.backend import TheBackend
from ..common.errors import ApiError
from ..common.microversions import Microversion, Version
from ..common.paging import Paging
from .fields import uuid_with_number
from .services import check_id, service_id
from .versions import as_of, before, check_fields, check_route, since

router = APIRouter(prefix="/os-hypervisors", dependencies=[Depends(require_admin)])

_SPANS = {
    "cpu_info": before(88),
    "uptime": since(88),
    **dict.fromkeys(("limit", "marker"), since(33)),
    **dict.fromkeys(("hypervisor_hostname_pattern", "with_servers"), since(53)),
}


@router.get("")
@router.get("/detail")
async def list_hypervisors(
    request: Request,
    backend: TheBackend,
    version: Microversion,
    pager: Paging,
    hypervisor_hostname_pattern: Annotated[str | None, Query(pattern=r"^[a-zA-Z0-9._-]+$")] = None,
    with_servers: bool = False,
) -> Json:
    check_fields(version, _SPANS, request.query_params)
    if hypervisor_hostname_pattern and request.query_params.keys() & {"limit", "marker"}:
        raise InvalidRequest("hypervisor_hostname_pattern takes neither a limit nor a marker.")
    is_paged = version >= (2, 33) and not hypervisor_hostname_pattern
    store, window = backend.store, pager.window if is_paged else Window()
    if window.marker is not None and version < (2, 53):
        window = Window(
            window.limit, await _node_with_number(store, window.marker) or window.marker
        )
    detailed = request.scope["path"].endswith("/detail")
    with_totals = detailed and version < (2, 88)
    nodes = await _matching(store, hypervisor_hostname_pattern, window, with_servers, with_totals)
    shown = [
        (_detail(version, each, store.clock()) if detailed else _summary(version, each))
        | (_servers(version, each) if with_servers else {})
        for each in nodes.items
    ]
    marker = nodes.next_marker and str(service_id(version, nodes.next_marker))
    return pager.page("hypervisors", shown, marker)


@router.get("/statistics")
async def sum_hypervisors(backend: TheBackend, version: Microversion) -> Json:
    check_route(version, before(88), "Placement has the inventories and the usage.")
    count, totals = await sum_nodes(backend.store)
    return {"hypervisor_statistics": {"count": count, **_resource_fields(totals)}}


@router.get("/{hypervisor}")
async def show_hypervisor(
    hypervisor: str,
    request: Request,
    backend: TheBackend,
    version: Microversion,
    with_servers: bool = False,
) -> Json:
    check_fields(version, _SPANS, request.query_params)
    listed = await _one(backend.store, version, hypervisor, with_servers)
    servers = _servers(version, listed) if with_servers else {}
    return {"hypervisor": _detail(version, listed, backend.store.clock()) | servers}


@router.get("/{hypervisor}/uptime")
async def show_uptime(hypervisor: str, backend: TheBackend, version: Microversion) -> Json:
    check_route(version, before(88), "GET /os-hypervisors/ID has the uptime.")
    listed = await _one(backend.store, version, hypervisor)
    if not listed.up:
        raise InvalidRequest(f'The host "{listed.host.name}" is down.')
    if (uptime := _uptime(listed, backend.store.clock())) is None:
        raise ApiError(501, f'No agent has said when "{listed.host.name}" started.')
    return {"hypervisor": _summary(version, listed) | {"uptime": uptime}}


@router.get("/{pattern}/search")
@router.get("/{pattern}/servers")
async def search_hypervisors(
    pattern: str, request: Request, backend: TheBackend, version: Microversion
) -> Json:
    check_route(version, before(53), "Use hypervisor_hostname_pattern and with_servers.")
    with_servers = request.scope["path"].endswith("/servers")
    nodes = await _matching(backend.store, pattern, Window(), with_servers)
    return {
        "hypervisors": [_summary(version, each) | _servers(version, each) for each in nodes.items]
    }


async def _matching(
    store: Store, pattern: str | None, window: Window, with_servers: bool, with_totals: bool = False
) -> Page[ListedNode]:
    wanted = NodeFilter(name_like=pattern)
    nodes = await list_nodes(
        store, wanted, window, with_totals=with_totals, with_servers=with_servers
    )
    if pattern and not nodes.items:
        raise NotFound(f'No hypervisor has "{pattern[:255]}" in its name.')
    return nodes


async def _one(store: Store, version: Version, key: str, with_servers: bool = False) -> ListedNode:
    if version >= (2, 53):
        check_id(version, key)
    uuid = key if version >= (2, 53) else await _node_with_number(store, key)
    if uuid is not None:
        wanted, with_totals = NodeFilter(uuid=uuid), version < (2, 88)
        found = await list_nodes(
            store, wanted, Window(), with_totals=with_totals, with_servers=with_servers
        )
        if found.items:
            return found.items[0]
    raise NotFound(f"There is no hypervisor {key[:255]}.")


async def _node_with_number(store: Store, number: str) -> str | None:
    return uuid_with_number(number, await node_uuids(store))


def _summary(version: Version, listed: ListedNode) -> Json:
    return {
        "id": service_id(version, listed.uuid),
        "hypervisor_hostname": listed.name,
        "state": "up" if listed.up else "down",
        "status": "disabled" if listed.host.disabled else "enabled",
    }


def _detail(version: Version, listed: ListedNode, now: float) -> Json:
    host, kind = listed.host, listed.host.hypervisor
    fields = {
        **_summary(version, listed),
        "host_ip": listed.agent.host_ip,
        "hypervisor_type": kind.type,
        "hypervisor_version": kind.version,
        "service": {
            "id": service_id(version, host.uuid),
            "host": host.name,
            "disabled_reason": host.disabled_reason,
        },
        "uptime": _uptime(listed, now),
        "cpu_info": orjson.loads(kind.cpu_info or "{}") if version >= (2, 28) else kind.cpu_info,
        **(_resource_fields(listed.totals) if listed.totals else {}),
    }
    return as_of(version, _SPANS, fields)


def _resource_fields(totals: NodeTotals) -> dict[str, int]:
    """Return the totals as Nova shows them: reserved counts as used, and ratios are ignored."""

    def of(*classes: str) -> tuple[int, int]:
        total = sum(totals.total[name] for name in classes)
        return total, sum(totals.used[name] + totals.reserved[name] for name in classes)

    vcpus, vcpus_used = of("VCPU", "PCPU")
    memory, memory_used = of("MEMORY_MB")
    disk, disk_used = of("DISK_GB")
    return {
        "vcpus": vcpus,
        "vcpus_used": vcpus_used,
        "memory_mb": memory,
        "memory_mb_used": memory_used,
        "free_ram_mb": memory - memory_used,
        "local_gb": disk,
        "local_gb_used": disk_used,
        "free_disk_gb": disk - disk_used,
        "disk_available_least": disk - disk_used,
        "running_vms": totals.consumers,
        "current_workload": totals.io_ops,
    }


def _servers(version: Version, listed: ListedNode) -> Json:
    servers = [{"uuid": uuid, "name": name} for uuid, name in listed.servers.items()]
    return {"servers": servers} if servers or version >= (2, 75) else {}


def _uptime(listed: ListedNode, now: float) -> str | None:
    """Return the uptime in the format of uptime(1), which clients parse."""
    if not listed.up or listed.agent.booted_at is None:
        return None
    days, minutes = divmod(max(0, int(now - listed.agent.booted_at)) // 60, 24 * 60)
    clock = datetime.fromtimestamp(now, UTC)
    return f" {clock:%H:%M:%S} up {days} days, {minutes // 60}:{minutes % 60:02}"
