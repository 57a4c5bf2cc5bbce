"""/resource_providers"""

from collections.abc import Iterable, Mapping
from typing import Any
from uuid import uuid4

from fastapi import Response

from ...objects.errors import InvalidRequest
from ...providers.index.forest import Forest
from ...providers.names import canonical, check_name
from ...providers.provider import Provider
from ...providers.search import meets_alone, select_providers
from ...store.placement.generations import ProviderWithUsage
from ...store.placement.providers import (
    CreateProvider,
    DeleteProvider,
    ParentChange,
    UpdateProvider,
)
from .call import Call
from .routes import Routes
from .shapes import STRING, UUID, Field, Record, optional
from .terms import check_names, demand_of
from .versions import Since

route = Routes()

_NAME = Field("name", {"type": "string", "maxLength": 200})
_PARENT = optional("parent_provider_uuid", UUID | {"type": ["string", "null"]}, Since.PARENTS)
NEW = Record(_NAME, optional("uuid", UUID), _PARENT)
CHANGED = Record(_NAME, _PARENT)
FILTERS = Record(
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
    query, demand = call.query(FILTERS), demand_of(call)
    await check_names(call, [demand])
    index = await call.sources.follower.current()
    if query.keys() & {"name", "uuid"}:
        found = [
            one for one in _named(index.forest, query) if meets_alone(index.forest, one, demand)
        ]
    else:
        found = select_providers(index, demand)
    shown = [_shown(call, ProviderWithUsage(one, index.forest.usage(one.uuid))) for one in found]
    return call.answer({"resource_providers": shown})


@route("POST /resource_providers", body=NEW)
async def create_provider(call: Call) -> Response:
    body = await call.body(NEW)
    uuid = canonical(body.get("uuid") or str(uuid4()))
    created = await call.store.write(CreateProvider(uuid, _name(body), _parent(body)))
    location = f"/resource_providers/{uuid}"
    if call.has(Since.NEW_PROVIDER_SHOWN):
        return call.answer(_shown(call, created), location=location)
    return call.done(201, location)


@route("GET /resource_providers/{uuid}")
async def show_provider(call: Call, uuid: str) -> Response:
    return call.answer(_shown(call, await call.provider(uuid)))


@route("PUT /resource_providers/{uuid}", body=CHANGED)
async def update_provider(call: Call, uuid: str) -> Response:
    provider = (await call.provider(uuid)).provider
    body = await call.body(CHANGED)
    parentage = None
    if _PARENT.name in body:
        trees = (await call.sources.follower.current()).forest.trees
        tree = frozenset(trees.get(provider.root_uuid, ()))
        parentage = ParentChange(_parent(body), call.has(Since.REPARENTING), tree)
    updated = await call.store.write(UpdateProvider(provider.uuid, _name(body), parentage))
    return call.answer(_shown(call, updated))


@route("DELETE /resource_providers/{uuid}", status=204)
async def delete_provider(call: Call, uuid: str) -> Response:
    await call.store.write(DeleteProvider(canonical(uuid)))
    return call.done()


def _named(forest: Forest, query: Mapping[str, str]) -> list[Provider]:
    found: Iterable[Provider] = forest.providers.values()
    if "uuid" in query:
        found = filter(None, [forest.providers.get(canonical(query["uuid"]))])
    name = query.get("name")
    return [provider for provider in found if name is None or provider.name == name]


def _name(body: dict[str, Any]) -> str:
    try:
        return check_name(body["name"])
    except ValueError as error:
        raise InvalidRequest(str(error)) from None


def _parent(body: dict[str, Any]) -> str | None:
    return canonical(text) if (text := body.get(_PARENT.name)) else None


def _shown(call: Call, standing: ProviderWithUsage) -> dict[str, object]:
    provider = standing.provider
    path = f"/resource_providers/{provider.uuid}"
    links = [{"rel": rel, "href": f"{path}/{rel}"} for rel, since in _LINKS if call.has(since)]
    shown: dict[str, object] = {
        "uuid": provider.uuid,
        "name": provider.name,
        "generation": standing.generation,
        "links": [{"rel": "self", "href": path}, *links],
    }
    if call.has(Since.PARENTS):
        shown["parent_provider_uuid"] = provider.parent_uuid
        shown["root_provider_uuid"] = provider.root_uuid
    return shown
