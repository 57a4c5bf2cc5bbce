"""From the names in a question to the RequestSpec that a build would send."""

from typing import Any

import sqlalchemy as sa

from ...objects import Flavor, InstanceGroup, RequestSpec
from ...objects.errors import InvalidRequest
from ...objects.messages.servers import Status
from ...objects.suggestions import unknown
from ...providers.names import check_uuids
from ...rpc import Json
from ...store import Store, schema
from ...store.catalog.items import FlavorRecord, GroupRecord
from ...store.queries import paging
from ..common.auth import Caller
from ..image.images import image_to_build

MAX_FLAVORS = 500
_MAX_COMPARED = 20_000
_NOBODY = "00000000-0000-4000-8000-000000000000"  # the instance that a question is about
_DATA = "nova_object.data"


async def spec(
    store: Store,
    caller: Caller,
    flavor: str,
    image: str | None,
    zone: str | None,
    group: str | None,
    count: int,
) -> RequestSpec:
    size = FlavorRecord(*await _find(store, schema.flavors, "flavor", flavor)).as_object()
    built = _spec(caller, size)
    built.availability_zone, built.num_instances = zone, count
    if image:
        found = await _find(store, schema.images, "image", image)
        built.image = meta = await image_to_build(store, caller, found.id)
        if size.memory_mb < meta.min_ram or 0 < size.root_gb < meta.min_disk:
            raise InvalidRequest(
                f"The image needs a flavor with {meta.min_ram} MB of memory and "
                f"{meta.min_disk} GB of disk, so no host would be asked."
            )
    if group:
        record = GroupRecord(*await _find(store, schema.server_groups, "server group", group))
        built.instance_group = InstanceGroup(
            uuid=record.id, policy=record.policy, max_server_per_host=record.max_server_per_host
        )
    return built


async def flavor_specs(store: Store, caller: Caller, flavor: str | None) -> list[Json]:
    """Return a spec for one flavor, or for each, the smallest first."""
    table = schema.flavors
    if flavor:
        rows = [await _find(store, table, "flavor", flavor)]
    else:
        ordered = table.select().order_by(table.c.memory_mb, table.c.vcpus, table.c.name)
        rows = list(await paging.select(store, ordered.limit(MAX_FLAVORS + 1)))
    if len(rows) > MAX_FLAVORS:
        raise InvalidRequest(f"The cloud has more than {MAX_FLAVORS} flavors. Name one.")
    sizes = [FlavorRecord(*row).as_object() for row in rows]
    # Serialising a spec is slow, so it is done once for all.
    first = _spec(caller, sizes[0]).obj_to_primitive() if sizes else {}
    return [first | {_DATA: first[_DATA] | {"flavor": size.obj_to_primitive()}} for size in sizes]


async def server(store: Store, name: str) -> str:
    """Return a server's UUID. One that is given as such may be another caller's instance."""
    try:
        return check_uuids([name], "server")[0]
    except InvalidRequest:
        pass
    servers = schema.servers.c
    deleted = servers.status == Status.DELETED
    named = sa.select(servers.uuid, servers.status).where(servers.name == name[:256])
    found = await paging.select(store, named.order_by(deleted, servers.created_at.desc()).limit(2))
    if not found:
        names = sa.select(servers.name).where(~deleted).order_by(servers.created_at.desc())
        raise unknown("server", name, await _names(store, names))
    if len(found) > 1 and found[1].status is not Status.DELETED:
        raise _ambiguous("server", name, found[0].uuid, found[1].uuid)
    return str(found[0].uuid)


async def _find(store: Store, table: sa.Table, noun: str, name: str) -> Any:
    """Find a row by its id, or else by its name."""
    for column in (table.c.id, table.c.name):
        found = await paging.select(store, table.select().where(column == name).limit(2))
        if len(found) > 1:
            raise _ambiguous(noun, name, found[0].id, found[1].id)
        if found:
            return found[0]
    raise unknown(noun, name, await _names(store, sa.select(table.c.name)))


async def _names(store: Store, query: sa.Select[Any]) -> list[str]:
    return [name for (name,) in await paging.select(store, query.limit(_MAX_COMPARED)) if name]


def _ambiguous(noun: str, name: str, first: str, second: str) -> InvalidRequest:
    return InvalidRequest(
        f"More than one {noun} is named {name!r}. Give its UUID, such as {first} or {second}."
    )


def _spec(caller: Caller, flavor: Flavor) -> RequestSpec:
    return RequestSpec.for_build(
        instance_uuid=_NOBODY, flavor=flavor, project_id=caller.project_id, user_id=caller.user_id
    )
