"""Creating servers."""

import sqlalchemy as sa
from fastapi import APIRouter, Request, Response

from ...objects import Flavor, ImageMeta, InstanceGroup
from ...objects.errors import InvalidRequest, NotFound
from ...providers.names import MAX_NAME_LENGTH
from ...store import listings, schema
from ...store.aggregates import read_aggregates
from ..auth import AnyUser, Caller, RpcContext
from ..backend import Backend, TheBackend
from ..image.images import image_to_build
from ..microversions import Microversion
from .fields import links
from .flavors import flavor_to_build
from .server_groups import visible_group
from .server_requests import SPANS, CreateServer, NewServer
from .versions import Json, check_fields

router = APIRouter()

# Nova's hints, each with the filter that reads it. Others may be for a plugin.
_HINT_FILTERS = {
    "same_host": "SameHostFilter",
    "different_host": "DifferentHostFilter",
    "query": "JsonFilter",
    "build_near_host_ip": "SimpleCIDRAffinityFilter",
    "cidr": "SimpleCIDRAffinityFilter",
}
# With this hint the scheduler runs its filters on a forced host, as `host` calls for.
_CHECK_THE_HOST = {"_nova_check_type": ["build"]}


@router.post("/servers", status_code=202)
async def create_server(
    body: CreateServer,
    request: Request,
    response: Response,
    caller: AnyUser,
    context: RpcContext,
    backend: TheBackend,
    version: Microversion,
) -> Json:
    new = body.server
    check_fields(version, SPANS, new.model_fields_set)
    names, hints = _names(new), _hints(backend, body)
    flavor = await flavor_to_build(backend.store, caller, str(new.flavor))
    image = await image_to_build(backend.store, caller, new.image)
    _check_image(new, image, flavor)
    group = await _group(backend, caller, hints.get("group"))

    zone, _, forced = (new.availability_zone or "").partition(":")
    if forced and (new.host or new.hypervisor_hostname):
        raise InvalidRequest("Name the host either in availability_zone or in host, not in both.")
    if zone:
        await _check_zone(backend, zone)
    host, _, node = forced.partition(":")
    host, node, hosts = new.host or host, new.hypervisor_hostname or node, []
    if host or node:
        caller.must_be_admin("choose a server's host")
        hosts = [await _host(backend, host, node)]
        hints |= {} if forced else _CHECK_THE_HOST

    first, *_others = await backend.conductor.build_servers(
        context,
        names,
        flavor,
        image=image,
        zone=zone or None,
        group=group,
        hints=hints,
        force_hosts=hosts,
    )
    own = links(request, "servers", first)
    response.headers["Location"] = own[0]["href"]
    return {"server": {"id": first, "links": own, "OS-DCF:diskConfig": "MANUAL"}}


def _names(new: NewServer) -> list[str]:
    """Nova builds fewer than ``max_count`` only to stay within a quota, and there are none."""
    count = new.max_count or new.min_count
    if count < new.min_count:
        raise InvalidRequest("min_count may not be more than max_count.")
    names = [f"{new.name}-{n}" for n in range(1, count + 1)] if count > 1 else [new.name]
    if len(names[-1]) > MAX_NAME_LENGTH:
        raise InvalidRequest(f"With its number, a name would pass {MAX_NAME_LENGTH} characters.")
    return names


def _hints(backend: Backend, body: CreateServer) -> dict[str, list[str]]:
    given = body.legacy_hints | body.hints
    for name in given:
        if name.startswith("_") or name in ("target_cell", "different_cell"):
            raise InvalidRequest(f'The hint "{name}" is not supported.')
        needed = _HINT_FILTERS.get(name)
        if needed and needed not in backend.settings.filter_scheduler.enabled_filters:
            raise InvalidRequest(
                f'The hint "{name}" would be ignored, as {needed} is not in '
                "[filter_scheduler] enabled_filters."
            )
    return {name: [value] if isinstance(value, str) else value for name, value in given.items()}


def _check_image(new: NewServer, image: ImageMeta, flavor: Flavor) -> None:
    if any(disk.uuid != image.id for disk in new.block_device_mapping_v2):
        raise InvalidRequest("block_device_mapping_v2 may name only the image in imageRef.")
    if flavor.memory_mb < image.min_ram:
        raise InvalidRequest(f"The image needs a flavor with {image.min_ram} MB of memory.")
    if 0 < flavor.root_gb < image.min_disk:  # a disk of 0 takes the image's size
        raise InvalidRequest(f"The image needs a flavor with {image.min_disk} GB of disk.")


async def _group(backend: Backend, caller: Caller, hint: list[str] | None) -> InstanceGroup | None:
    if hint is None:
        return None
    if len(hint) != 1:
        raise InvalidRequest("The hint group takes one UUID.")
    try:
        group = await visible_group(backend.store, caller, hint[0])
    except NotFound as error:
        raise InvalidRequest(f"{error} The hint group takes a group's UUID.") from None
    return InstanceGroup(
        uuid=group.id,
        name=group.name,
        policy=group.policy,
        max_server_per_host=group.max_server_per_host,
    )


async def _check_zone(backend: Backend, zone: str) -> None:
    aggregates = await backend.store.database.read(read_aggregates)
    zones = {each.zone for each in aggregates.values() if each.zone}
    if zone not in zones | {backend.settings.default.default_availability_zone}:
        raise InvalidRequest(f'There is no availability zone "{zone}".')


async def _host(backend: Backend, host: str, node: str) -> str:
    hosts, nodes = schema.hosts, schema.providers
    owner = sa.select(nodes.c.host_uuid).where(nodes.c.name == node, listings.is_node())
    query = (
        sa.select(hosts.c.name)
        .join(nodes, nodes.c.host_uuid == hosts.c.uuid)
        .where(listings.is_node(), *([hosts.c.name == host] if host else []))
        .where(*([hosts.c.uuid.in_(owner.correlate(None))] if node else []))
        .limit(2)
    )
    if not (found := await listings.select(backend.store, query)):
        asked = [f'{kind} "{name}"' for kind, name in (("node", node), ("host", host)) if name]
        raise InvalidRequest(f"There is no {' on the '.join(asked)}.")
    if node and len(found) > 1:
        raise InvalidRequest(
            "Choosing among the nodes of one host is not supported. Name only the host, or give "
            "the node a trait that the flavor requires."
        )
    return str(found[0].name)
