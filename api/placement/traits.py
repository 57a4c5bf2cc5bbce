"""The handlers for ``/traits`` and ``/resource_providers/{uuid}/traits``."""

from dataclasses import replace

from fastapi import Response

from ...objects.errors import Conflict, InvalidRequest, NotFound
from ...providers.names import check_trait
from ...store.placement.generations import ProviderWithUsage
from ...store.placement.providers import EditProvider
from ...store.placement.vocabulary import Vocabulary
from .call import Call
from .parameters import listed
from .routes import Routes
from .schemas import GENERATION, NAME, STRING, Field, ObjectSchema, optional
from .versions import Since

route = Routes(Since.TRAITS)

FILTERS = ObjectSchema(optional("name", STRING), optional("associated", STRING))
TRAITS = ObjectSchema(Field("traits", {"type": "array", "items": NAME}), GENERATION)


@route("GET /traits", query=FILTERS)
async def list_traits(call: Call) -> Response:
    query, traits = call.query(FILTERS), call.shared.traits
    names = await (_matching(traits, query["name"]) if "name" in query else traits.everything())
    if "associated" in query:
        if (associated := query["associated"].lower()) not in ("true", "false"):
            raise InvalidRequest('The query parameter "associated" only accepts "true" or "false".')
        in_use = await traits.in_use()
        names = names & in_use if associated == "true" else names - in_use
    return call.json_response({"traits": sorted(names)})


@route("GET /traits/{name}", status=204)
async def check_for_trait(call: Call, name: str) -> Response:
    await _check_exists(call, name)
    return call.empty_response(dated=True)


@route("PUT /traits/{name}", status=201)
async def create_trait(call: Call, name: str) -> Response:
    if not _is_custom(name):
        raise InvalidRequest(
            "The trait is invalid. A valid trait must be no longer than 255 characters, start "
            'with the prefix "CUSTOM_" and use following characters: "A"-"Z", "0"-"9" and "_".'
        )
    is_new = await call.shared.traits.create(name)
    return call.empty_response(201 if is_new else 204, f"/traits/{name}", dated=True)


@route("DELETE /traits/{name}", status=204)
async def delete_trait(call: Call, name: str) -> Response:
    traits = call.shared.traits
    await _check_exists(call, name)
    if name in traits.standard:
        raise InvalidRequest(f"Cannot delete standard trait {name}.")
    if name in await traits.in_use():
        raise Conflict(f"The trait {name} is in use by a resource provider.")
    await traits.delete(name)
    return call.empty_response()


@route("GET /resource_providers/{uuid}/traits")
async def list_provider_traits(call: Call, uuid: str) -> Response:
    return _response(call, await call.provider(uuid))


@route("PUT /resource_providers/{uuid}/traits", body=TRAITS)
async def replace_provider_traits(call: Call, uuid: str) -> Response:
    body = await call.body(TRAITS)
    stored, generation = await call.provider(uuid), body[GENERATION.name]
    stored.expect(generation)
    if unknown := await call.shared.traits.unknown(body["traits"]):
        raise InvalidRequest(f"No such trait {listed(unknown)}. PUT /traits/NAME creates one.")
    return _response(call, await _set(call, stored, frozenset(body["traits"]), generation))


@route("DELETE /resource_providers/{uuid}/traits", status=204)
async def delete_provider_traits(call: Call, uuid: str) -> Response:
    await _set(call, await call.provider(uuid), frozenset(), None)
    return call.empty_response()


async def _matching(traits: Vocabulary, rule: str) -> set[str]:
    match rule.partition(":"):
        case "in", ":", wanted:
            names = set(wanted.split(","))
            return names.difference(await traits.unknown(names))
        case "startswith", ":", prefix:
            return {name for name in await traits.everything() if name.startswith(prefix)}
    raise InvalidRequest(
        "Badly formatted name parameter. Expected name query string parameter in form: "
        f'?name=[in|startswith]:[name1,name2|prefix]. Got: "{listed([rule])}"'
    )


def _is_custom(name: str) -> bool:
    try:
        return name.startswith("CUSTOM_") and bool(check_trait(name))
    except ValueError:
        return False


async def _check_exists(call: Call, name: str) -> None:
    if await call.shared.traits.unknown([name]):
        raise NotFound(f"No such trait(s): {listed([name])}.")


async def _set(
    call: Call, stored: ProviderWithUsage, traits: frozenset[str], generation: int | None
) -> ProviderWithUsage:
    uuid = stored.provider.uuid
    change = EditProvider(uuid, lambda p: replace(p, traits=traits), generation, steps=None)
    return await call.store.write(change)


def _response(call: Call, stored: ProviderWithUsage) -> Response:
    traits = sorted(stored.provider.traits)
    return call.json_response({"traits": traits, GENERATION.name: stored.generation})
