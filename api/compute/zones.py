"""Availability zones."""

from collections import defaultdict

from fastapi import APIRouter

from ...store import listings
from ...store.listings import ListedHost
from ..auth import Admin
from ..backend import Backend, TheBackend
from ..bodies import timestamp
from .services import AGENT
from .versions import Json

router = APIRouter(prefix="/os-availability-zone")


@router.get("")
async def list_zones(backend: TheBackend) -> Json:
    zones = await _zones(backend)
    return {"availabilityZoneInfo": [_show(name, hosts) for name, hosts in zones]}


@router.get("/detail")
async def list_zones_with_hosts(_: Admin, backend: TheBackend) -> Json:
    shown = [
        _show(name, hosts) | {"hosts": {each.host.name: {AGENT: _state(each)} for each in hosts}}
        for name, hosts in await _zones(backend)
    ]
    return {"availabilityZoneInfo": shown}


async def _zones(backend: Backend) -> list[tuple[str, list[ListedHost]]]:
    zones, default = defaultdict(list), backend.settings.default.default_availability_zone
    for each in await listings.list_hosts(backend.store, [], default):
        zones[each.zone].append(each)
    return sorted(zones.items())


def _show(name: str, hosts: list[ListedHost]) -> Json:
    available = any(not each.host.disabled for each in hosts)
    return {"zoneName": name, "zoneState": {"available": available}, "hosts": None}


def _state(listed: ListedHost) -> Json:
    seen = listed.seen_at and timestamp(listed.seen_at)
    return {"available": listed.up, "active": not listed.host.disabled, "updated_at": seen}
