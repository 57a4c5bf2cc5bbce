"""``os-availability-zone``: the zones, and for admins their enabled hosts."""

from collections import defaultdict

from fastapi import APIRouter

from ...objects.primitives import Json
from ...store.queries import hosts as host_queries
from ...store.queries.hosts import ListedHost
from ..common.auth import Admin
from ..common.backend import TheBackend
from ..common.bodies import timestamp
from .services import AGENT

router = APIRouter(prefix="/os-availability-zone")


@router.get("")
async def list_zones(backend: TheBackend) -> Json:
    default = backend.settings.default.default_availability_zone
    zones = await host_queries.list_zones(backend.store, default)
    return {"availabilityZoneInfo": [_show(name, enabled) for name, enabled in zones.items()]}


@router.get("/detail")
async def list_zones_with_hosts(_: Admin, backend: TheBackend) -> Json:
    default = backend.settings.default.default_availability_zone
    hosts: defaultdict[str, Json] = defaultdict(dict)
    for each in await host_queries.list_hosts(backend.store, default):
        if not each.host.disabled:
            hosts[each.zone][each.host.name] = {AGENT: _state(each)}
    zones = await host_queries.list_zones(backend.store, default)
    shown = [_show(name, enabled) | {"hosts": hosts.get(name)} for name, enabled in zones.items()]
    return {"availabilityZoneInfo": shown}


def _show(name: str, available: bool) -> Json:
    return {"zoneName": name, "zoneState": {"available": available}, "hosts": None}


def _state(listed: ListedHost) -> Json:
    seen = listed.seen_at and timestamp(listed.seen_at)
    return {"available": listed.up, "active": True, "updated_at": seen}
