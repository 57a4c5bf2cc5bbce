"""The handlers for ``/resource_providers``."""

from collections.abc import Iterable, Mapping
from typing import Any
from uuid import uuid4

from fastapi import Response

from ...objects.errors import InvalidRequest
from ...providers.index.forest import Forest
from ...providers.names import canonical, check_name
from ...providers.provider import SHARING_TRAIT, Provider
from ...providers.request.model import ResourceGroup
from ...providers.search import meets_alone, select_providers
from ...store.placement.generations import ProviderWithUsage
from ...store.placement.providers import (
    CreateProvider,
    DeleteProvider,
    ParentChange,
    UpdateProvider,
)
from .call import Call
from .parameters import check_names, request_group_of
from .routes import Routes
from .schemas import STRING, UUID, Field, ObjectSchema, optional
from .versions import Since

route = Routes()

_NAME = Field("name", {"type": "string", "maxLength": 200})
_PARENT = optional("parent_provider_uuid", UUID | {"type": ["string", "null"]}, Since.PARENTS)
NEW = ObjectSchema(_NAME, optional("uuid", UUID), _PARENT)
CHANGED = ObjectSchema(_NAME, _PARENT)
FILTERS = ObjectSchema(
    optional("name", STRING),
    optional("uuid", UUID),
    optional("member_of", STRING, Since.PROVIDERS_BY_AGGREGATE),
    optional("resources", STRING, Since.PROVIDERS_BY_RESOURCES),
    optional("in_tree", UUID, Since.PARENTS),
    optional("required", STRING, Since.PROVIDERS_BY_TRAIT),
)
_LINKS = (
    ("inventories", Since.ALWAYS),
    ("usages", Since.ALWAYS),
    ("aggregates", Since.AGGREGATES),
    ("traits", Since.TRAITS),
    ("allocations", Since.ALLOCATIONS_LINK),
)


@route("GET /resource_providers", query=FILTERS)
async def list_providers(call: Call) -> Response:
    query, group = call.query(FILTERS), request_group_of(call)
    await check_names(call, [group])
    index = await call.shared.follower.current()
    forest = index.forest
    if (few := _few_that_may_match(forest, query, group)) is None:
        found = select_providers(index, group)
    else:
        name = query.get("name")
        found = [one for one in few if name in (None, one.name) and meets_alone(forest, one, group)]
    shown = [_shown(call, ProviderWithUsage(one, forest.usage(one.uuid))) for one in found]
    return call.json_response({"resource_providers": shown})


@route("POST /resource_providers", body=NEW)
async def create_provider(call: Call) -> Response:
    body = await call.body(NEW)
    uuid = canonical(body.get("uuid") or str(uuid4()))
    created = await call.store.write(CreateProvider(uuid, _name(body), _parent(body)))
    location = f"/resource_providers/{uuid}"
    if call.has(Since.NEW_PROVIDER_SHOWN):
        return call.json_response(_shown(call, created), location=location)
    return call.empty_response(201, location)


@route("GET /resource_providers/{uuid}")
async def show_provider(call: Call, uuid: str) -> Response:
    return call.json_response(_shown(call, await call.provider(uuid)))


@route("PUT /resource_providers/{uuid}", body=CHANGED)
async def update_provider(call: Call, uuid: str) -> Response:
    provider = (await call.provider(uuid)).provider
    body = await call.body(CHANGED)
    parent_change = None
    if _PARENT.name in body:
        trees = (await call.shared.follower.current()).forest.trees
        tree = frozenset(trees.get(provider.root_uuid, ()))
        parent_change = ParentChange(_parent(body), call.has(Since.REPARENTING), tree)
    updated = await call.store.write(UpdateProvider(provider.uuid, _name(body), parent_change))
    return call.json_response(_shown(call, updated))


@route("DELETE /resource_providers/{uuid}", status=204)
async def delete_provider(call: Call, uuid: str) -> Response:
    await call.store.write(DeleteProvider(canonical(uuid)))
    return call.empty_response()


def _few_that_may_match(
    forest: Forest, query: Mapping[str, str], group: ResourceGroup
) -> Iterable[Provider] | None:
    """Return the providers to test one by one, or None if the index should search the fleet.

    Every nova-compute asks again and again for its own tree, and for its sharing providers.
    """
    if "uuid" in query:
        return filter(None, [forest.providers.get(canonical(query["uuid"]))])
    if group.in_tree:
        member = forest.providers.get(group.in_tree)
        return forest.trees[member.root_uuid].values() if member else ()
    if {SHARING_TRAIT} in group.traits.required:
        return forest.sharing.values()
    return forest.providers.values() if "name" in query else None


def _name(body: dict[str, Any]) -> str:
    try:
        return check_name(body["name"])
    except ValueError as error:
        raise InvalidRequest(str(error)) from None


def _parent(body: dict[str, Any]) -> str | None:
    return canonical(text) if (text := body.get(_PARENT.name)) else None


def _shown(call: Call, stored: ProviderWithUsage) -> dict[str, object]:
    provider = stored.provider
    path = f"/resource_providers/{provider.uuid}"
    links = [{"rel": rel, "href": f"{path}/{rel}"} for rel, since in _LINKS if call.has(since)]
    shown: dict[str, object] = {
        "uuid": provider.uuid,
        "name": provider.name,
        "generation": stored.generation,
        "links": [{"rel": "self", "href": path}, *links],
    }
    if call.has(Since.PARENTS):
        shown["parent_provider_uuid"] = provider.parent_uuid
        shown["root_provider_uuid"] = provider.root_uuid
    return shown
