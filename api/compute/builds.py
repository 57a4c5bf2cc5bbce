"""``POST /servers``: checking a request for new servers, and passing it to the conductor."""

import functools
from collections.abc import Sequence

import orjson
from fastapi import APIRouter, Request, Response

from ...objects.errors import InvalidRequest
from ...objects.messages.servers import reservation_id_of
from ...objects.primitives import Json
from ...providers.names import MAX_NAME_LENGTH
from ...providers.numa.aliases import ConfiguredAlias
from ...store.catalog.items import FlavorRecord, ImageRecord
from ...store.queries.hosts import hosts_of_nodes, list_zones
from ...store.servers.details import NO_DETAILS
from ..common.auth import Caller, rpc_context
from ..common.backend import Backend
from ..image.images import image_to_build, meta_of
from .fields import links
from .flavor_and_image import check_flavor_and_image, known_aliases
from .flavors import flavor_to_build
from .hints import group_of, hints_of
from .server_fields import DiskConfig
from .server_requests import SPANS, CreateServer, NewServer

router = APIRouter()

# This hint makes the scheduler run its filters on a forced host, as the `host` field requires.
# It is stored with the server, but has no effect on a move, which never forces a host.
_CHECK_THE_HOST = {"_nova_check_type": ["build"]}
_MAX_DETAILS_BYTES = 32 * 2**20  # each server stores its own copy


@router.post("/servers", status_code=202)
async def create_server(body: CreateServer, request: Request, response: Response) -> Json:
    # FastAPI would take about as long to pass these as dependencies as the rest of this takes.
    backend: Backend = request.app.state.backend
    caller: Caller = request.state.caller
    new = body.server
    new.check(request.state.version, SPANS)
    await new.check_key_pair(backend.store, caller)
    names, hints = _names(new), await hints_of(backend, caller, body)
    flavor = await flavor_to_build(backend.store, caller, str(new.flavor))
    image = await image_to_build(backend.store, caller, new.image)
    if any(disk.uuid != image.id for disk in new.block_device_mapping_v2):
        raise InvalidRequest("block_device_mapping_v2 may name only the image in imageRef.")
    flavor_sent, image_sent = _checked(
        flavor, image, new.disk_config, known_aliases(backend.settings)
    )
    group = await group_of(backend.store, caller, hints)

    zone, _, forced = (new.availability_zone or "").partition(":")
    if forced and (new.host or new.hypervisor_hostname):
        raise InvalidRequest("Name the host either in availability_zone or in host, not in both.")
    zone = zone or backend.settings.default.default_schedule_zone or ""
    if zone and not forced:
        await check_zone(backend, zone)
    host, _, node = forced.partition(":")
    host, node, hosts = new.host or host, new.hypervisor_hostname or node, []
    if host or node:
        caller.must_be_admin("choose a server's host")
        host, its_zone = await find_host(backend, host, node)
        hosts = [host]
        if not forced:
            hints |= _CHECK_THE_HOST
        elif zone != its_zone:  # As in Nova, the host wins, and the server asks for no zone.
            zone = ""

    details = new.applied_to(NO_DETAILS)
    if len(names) * len(orjson.dumps(details)) > _MAX_DETAILS_BYTES:
        raise InvalidRequest(
            f"The servers of one request may have {_MAX_DETAILS_BYTES:,} bytes of user data and "
            "metadata between them. Build fewer at a time."
        )
    first, *_others = await backend.conductor.build_servers(
        await rpc_context(request),
        names,
        flavor_sent,
        image=image_sent,
        zone=zone or None,
        group=group,
        hints=hints,
        force_hosts=hosts,
        # An older conductor stores neither details nor a reservation id, but takes a plain build.
        details=details if details != NO_DETAILS or new.return_reservation_id else None,
        min_count=new.min_count,
    )
    if new.return_reservation_id:
        return {"reservation_id": reservation_id_of(first)}
    own = links(request, "servers", first)
    response.headers["Location"] = own[0]["href"]
    shown = {"id": first, "links": own, "OS-DCF:diskConfig": new.disk_config, "security_groups": []}
    return {"server": shown}


@functools.lru_cache(maxsize=64)  # versioned objects are slow to make, and requests are much alike
def _checked(
    flavor: FlavorRecord,
    image: ImageRecord,
    disk_config: DiskConfig | None,
    aliases: Sequence[ConfiguredAlias] | None,
) -> tuple[Json, Json]:
    """Return the primitives of a flavor and an image, unless no host could run the two."""
    size, meta = flavor.as_object(), meta_of(image)
    check_flavor_and_image(size, meta, disk_config, aliases)
    return size.obj_to_primitive(), meta.obj_to_primitive()


def _names(new: NewServer) -> list[str]:
    """Return a name for each of ``max_count`` servers."""
    count = new.max_count or new.min_count
    if count < new.min_count:
        raise InvalidRequest("min_count may not be more than max_count.")
    if count > 1 and new.hostname:
        raise InvalidRequest("hostname cannot be given to several servers at once.")
    names = [f"{new.name}-{n}" for n in range(1, count + 1)] if count > 1 else [new.name]
    if len(names[-1]) > MAX_NAME_LENGTH:
        raise InvalidRequest(f"With its number, a name would pass {MAX_NAME_LENGTH} characters.")
    return names


async def check_zone(backend: Backend, zone: str) -> None:
    """Refuse a zone that has no enabled host."""
    zones = await list_zones(backend.store, backend.settings.default.default_availability_zone)
    if not zones.get(zone):
        cause = "all its hosts are disabled" if zone in zones else "no host is in it"
        raise InvalidRequest(f'The availability zone "{zone}" is not available: {cause}.')


async def find_host(backend: Backend, host: str, node: str) -> tuple[str, str]:
    """Return the name and zone of the host that a host's name, a node's name or both refer to."""
    default_zone = backend.settings.default.default_availability_zone
    found = await hosts_of_nodes(backend.store, host or None, node or None, default_zone, limit=2)
    if not found:
        asked = [f'{kind} "{name}"' for kind, name in (("node", node), ("host", host)) if name]
        raise InvalidRequest(f"There is no {' on the '.join(asked)}.")
    if node and len(found) > 1:
        raise InvalidRequest(
            "Choosing among the nodes of one host is not supported. Name only the host, or give "
            "the node a trait that the flavor requires."
        )
    return found[0]
