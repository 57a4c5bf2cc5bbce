"""Looking up the flavors, images, groups and servers that a diagnostics request names."""

from dataclasses import replace

from ...objects import Flavor, InstanceGroup, RequestSpec
from ...objects.errors import InvalidRequest
from ...objects.messages.servers import Status
from ...objects.primitives import Json, with_fields
from ...objects.suggestions import unknown
from ...providers.names import check_uuids
from ...store import Store
from ...store.catalog.items import FLAVORS, GROUPS, IMAGES, CatalogTable, Item
from ...store.queries import catalog, servers
from ..common.auth import Caller
from ..common.backend import Backend
from ..identity.tokens import project_id
from ..image.images import image_to_build, meta_of

MAX_FLAVORS = 500
_BUILT_IN = ("admin", "demo")
_MAX_COMPARED = 20_000
_PLACEHOLDER_UUID = "00000000-0000-4000-8000-000000000000"  # for a server that is never built


def on_behalf_of(backend: Backend, caller: Caller, project: str | None) -> Caller:
    """Return the caller as a member of a project. A built-in project may be given by name."""
    if project is None:
        return caller
    if not project.isprintable():
        raise InvalidRequest("A project's id has only printable characters.")
    is_built_in = project in _BUILT_IN and not backend.settings.keystone_authtoken.in_use
    return replace(caller, project_id=project_id(project) if is_built_in else project)


async def spec(
    store: Store,
    caller: Caller,
    flavor: str,
    image: str | None,
    zone: str | None,
    group: str | None,
    count: int,
) -> RequestSpec:
    """Return the RequestSpec that a build with these names would send."""
    flavor_object = (await _find(store, FLAVORS, flavor)).as_object()
    built = _spec(caller, flavor_object)
    built.availability_zone, built.num_instances = zone, count
    if image:
        found = await _find(store, IMAGES, image)
        built.image = meta = meta_of(await image_to_build(store, caller, found.id))
        if flavor_object.memory_mb < meta.min_ram or 0 < flavor_object.root_gb < meta.min_disk:
            raise InvalidRequest(
                f"The image needs a flavor with {meta.min_ram} MB of memory and "
                f"{meta.min_disk} GB of disk, so no host would be asked."
            )
    if group:
        record = await _find(store, GROUPS, group)
        built.instance_group = InstanceGroup(
            uuid=record.id, policy=record.policy, max_server_per_host=record.max_server_per_host
        )
    return built


async def flavor_specs(store: Store, caller: Caller, flavor: str | None) -> list[Json]:
    """Return a RequestSpec's primitive for one flavor, or for each, the smallest first."""
    if flavor:
        records = [await _find(store, FLAVORS, flavor)]
    else:
        records = await catalog.smallest_flavors(store, MAX_FLAVORS + 1)
    if len(records) > MAX_FLAVORS:
        raise InvalidRequest(f"The cloud has more than {MAX_FLAVORS} flavors. Name one.")
    flavors = [record.as_object() for record in records]
    # Serialising a spec is slow, so it is done once for all.
    first = _spec(caller, flavors[0]).obj_to_primitive() if flavors else {}
    return [with_fields(first, flavor=each.obj_to_primitive()) for each in flavors]


async def server(store: Store, name: str) -> str:
    """Return the UUID of a named server.

    A UUID is returned unchecked, as it may be an instance that another client of the scheduler
    placed.
    """
    try:
        return check_uuids([name], "server")[0]
    except InvalidRequest:
        pass
    found = await servers.servers_named(store, name[:256], limit=2)
    if not found:
        raise unknown("server", name, await servers.newest_server_names(store, _MAX_COMPARED))
    if len(found) > 1 and found[1].status is not Status.DELETED:
        raise _ambiguous("server", name, found[0].uuid, found[1].uuid)
    return found[0].uuid


async def _find(store: Store, kind: CatalogTable[Item], name: str) -> Item:
    """Find a flavor, an image or a group by its id, or else by its name."""
    found = await catalog.find_items(store, kind, "id", name, limit=2)
    found = found or await catalog.find_items(store, kind, "name", name, limit=2)
    if not found:
        raise unknown(kind.noun, name, await catalog.item_names(store, kind, _MAX_COMPARED))
    if len(found) > 1:
        raise _ambiguous(kind.noun, name, found[0].id, found[1].id)
    return found[0]


def _ambiguous(noun: str, name: str, first: str, second: str) -> InvalidRequest:
    return InvalidRequest(
        f"More than one {noun} is named {name!r}. Give its UUID, such as {first} or {second}."
    )


def _spec(caller: Caller, flavor: Flavor) -> RequestSpec:
    return RequestSpec.for_build(
        instance_uuid=_PLACEHOLDER_UUID,
        flavor=flavor,
        project_id=caller.project_id,
        user_id=caller.user_id,
    )
