"""``os-services``: each host's agent, and the conductors and schedulers."""

import re
from typing import Any, Literal

from fastapi import APIRouter, Depends

from ...objects.errors import InvalidRequest, NotFound
from ...objects.primitives import Json
from ...store.inventory.hosts import SetDisabled, SetForcedDown, delete_host
from ...store.queries import services
from ...store.queries.hosts import ListedHost, list_hosts
from ..common.auth import require_admin
from ..common.backend import Backend, TheBackend
from ..common.bodies import Body, Name, Text, timestamp
from ..common.microversions import Microversion, Version
from .fields import UUID_PATTERN, Flag, number_of
from .versions import as_of, before, check_route, since

router = APIRouter(prefix="/os-services", dependencies=[Depends(require_admin)])

# Tools select services by Nova's names for them.
AGENT = "nova-compute"
_CONTROL_PLANE = {"conductor": "nova-conductor", "scheduler": "nova-scheduler"}

# Before 2.53 the change is named in the URL: its microversions, the fields that it needs, and
# the status that it sets.
_OLD_ACTIONS: dict[str, tuple[range, set[str], Literal["enabled", "disabled"] | None]] = {
    "enable": (before(53), set(), "enabled"),
    "disable": (before(53), set(), "disabled"),
    "disable-log-reason": (before(53), {"disabled_reason"}, "disabled"),
    "force-down": (range(11, 53), {"forced_down"}, None),
}


class ServiceChange(Body):
    """A change to a compute service. Before 2.53, ``host`` and ``binary`` say which one."""

    status: Literal["enabled", "disabled"] | None = None
    disabled_reason: Text | None = None
    forced_down: Flag | None = None
    host: Name | None = None
    binary: Name | None = None


def service_id(version: Version, uuid: str) -> str | int:
    """Return the id of a service or a hypervisor: its UUID from 2.53, and an integer before."""
    return uuid if version >= (2, 53) else number_of(uuid)


def check_id(version: Version, key: str) -> None:
    """Refuse an id of a service or a hypervisor that has not the microversion's form."""
    pattern, kind = (UUID_PATTERN, "a UUID") if version >= (2, 53) else ("-?[0-9]+", "an integer")
    if not re.fullmatch(pattern, key):
        raise InvalidRequest(f"At this microversion an id is {kind}, and {key[:255]} is not.")


@router.get("")
async def list_services(
    backend: TheBackend, version: Microversion, host: str = "", binary: str = ""
) -> Json:
    shown = await _control_plane(backend, version)
    if binary in ("", AGENT):
        shown += [_show(version, each) for each in await _hosts(backend, name=host or None)]
    wanted = (s for s in shown if host in ("", s["host"]) and binary in ("", s["binary"]))
    return {"services": list(wanted)}


@router.put("/{service}")
async def update_service(
    service: str, body: ServiceChange, backend: TheBackend, version: Microversion
) -> Json:
    given = body.model_dump(exclude_none=True).keys()
    if is_old := service in _OLD_ACTIONS and version < (2, 53):
        span, needed, status = _OLD_ACTIONS[service]
        check_route(version, span)
        if given != (needed := needed | {"host", "binary"}):
            raise InvalidRequest(f"{service} takes exactly {', '.join(sorted(needed))}.")
        if body.binary != AGENT:
            raise InvalidRequest(f"Only {AGENT} services can be changed.")
        found = await _hosts(backend, name=body.host)
        if not found:
            raise NotFound(f'There is no host "{body.host}".')
        listed = found[0]
    else:
        check_route(version, since(53), f"Use {', '.join(_OLD_ACTIONS)}.")
        if given & {"host", "binary"} or not given & {"status", "forced_down"}:
            raise InvalidRequest("Send status or forced_down, and neither host nor binary.")
        listed, status = await _agent(backend, version, service), body.status
    if body.disabled_reason is not None and status != "disabled":
        raise InvalidRequest("disabled_reason needs the status disabled.")

    host = listed.host
    if status:
        await backend.store.write(
            SetDisabled(host.name, status == "disabled", body.disabled_reason)
        )
    if body.forced_down is not None:
        await backend.store.write(SetForcedDown(host.uuid, body.forced_down))
    if is_old:
        shown = body.model_dump(exclude_none=True) | ({"status": status} if status else {})
        return {"service": shown}
    return {"service": _show(version, await _agent(backend, version, host.uuid))}


@router.delete("/{service}", status_code=204)
async def delete_service(service: str, backend: TheBackend, version: Microversion) -> None:
    await delete_host(backend.store, (await _agent(backend, version, service)).host.uuid)


async def _agent(backend: Backend, version: Version, service: str) -> ListedHost:
    """Return the host whose compute service has this id."""
    check_id(version, service)
    for listed in await _hosts(backend, uuid=service if version >= (2, 53) else None):
        if str(service_id(version, listed.host.uuid)) == service:
            return listed
    if any(str(each["id"]) == service for each in await _control_plane(backend, version)):
        raise InvalidRequest(f"Only {AGENT} services can be changed. The others come and go.")
    raise NotFound(f"There is no service {service[:255]}.")


async def _hosts(
    backend: Backend, *, uuid: str | None = None, name: str | None = None
) -> list[ListedHost]:
    default_zone = backend.settings.default.default_availability_zone
    return await list_hosts(backend.store, default_zone, uuid=uuid, name=name)


async def _control_plane(backend: Backend, version: Version) -> list[Json]:
    """Return the conductors and schedulers, as the API shows them."""
    found = await services.list_services(backend.store, _CONTROL_PLANE)
    oldest = backend.store.clock() - backend.settings.default.service_down_time
    return [
        _fields(
            version,
            each.uuid,
            binary=_CONTROL_PLANE[each.kind],
            host=each.host,
            state="up" if each.seen_at >= oldest else "down",
            updated_at=timestamp(each.seen_at),
        )
        for each in found
    ]


def _show(version: Version, listed: ListedHost) -> Json:
    host = listed.host
    return _fields(
        version,
        host.uuid,
        binary=AGENT,
        host=host.name,
        zone=listed.zone,
        state="up" if listed.up else "down",
        status="disabled" if host.disabled else "enabled",
        disabled_reason=host.disabled_reason,
        forced_down=host.forced_down,
        updated_at=listed.seen_at and timestamp(listed.seen_at),
    )


def _fields(version: Version, uuid: str, **fields: Any) -> Json:
    usual = {"zone": "internal", "status": "enabled", "disabled_reason": None, "forced_down": False}
    return as_of(
        version, {"forced_down": since(11)}, {"id": service_id(version, uuid), **usual, **fields}
    )
