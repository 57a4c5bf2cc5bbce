"""``os-availability-zone``: the zones, and for admins their hosts."""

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
    zones, default = defaultdict(list), backend.settings.default.default_availability_zone
    for each in await host_queries.list_hosts(backend.store, default):
        zones[each.zone].append(each)
    shown = [
        _show(name, any(not each.host.disabled for each in hosts))
        | {"hosts": {each.host.name: {AGENT: _state(each)} for each in hosts}}
        for name, hosts in sorted(zones.items())
    ]
    return {"availabilityZoneInfo": shown}


def _show(name: str, available: bool) -> Json:
    return {"zoneName": name, "zoneState": {"available": available}, "hosts": None}


def _state(listed: ListedHost) -> Json:
    seen = listed.seen_at and timestamp(listed.seen_at)
    return {"available": listed.up, "active": not listed.host.disabled, "updated_at": seen}
