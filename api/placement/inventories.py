"""/resource_providers/{uuid}/inventories"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

from fastapi import Response

from ...objects.errors import InvalidRequest, NotFound, StaleGeneration
from ...providers.provider import MAX_RATIO, Inventory
from ...store.placement.generations import ProviderWithUsage
from ...store.placement.providers import EditProvider
from .call import Call
from .routes import Routes
from .shapes import AMOUNT, CAPITALS, GENERATION, NAME, Field, Record, keyed, optional
from .terms import listed
from .versions import Since

Inventories = Mapping[str, Inventory]

route = Routes()

_FIGURES = (
    Field("total", AMOUNT),
    optional("reserved", AMOUNT | {"minimum": 0}),
    optional("min_unit", AMOUNT),
    optional("max_unit", AMOUNT),
    optional("step_size", AMOUNT),
    optional("allocation_ratio", {"type": "number", "minimum": 0, "maximum": MAX_RATIO}),
)
_ANY_GENERATION = replace(GENERATION, required=False)  # clients send it back, and it is not read
NEW = Record(*_FIGURES, Field("resource_class", NAME | {"pattern": CAPITALS}), _ANY_GENERATION)
ONE = Record(*_FIGURES, GENERATION)
ALL = Record(
    GENERATION, Field("inventories", keyed(CAPITALS, Record(*_FIGURES, _ANY_GENERATION), fewest=0))
)


@route("GET /resource_providers/{uuid}/inventories")
async def list_inventories(call: Call, uuid: str) -> Response:
    return call.answer(_all_shown(await call.provider(uuid)))


@route("PUT /resource_providers/{uuid}/inventories", body=ALL)
async def replace_inventories(call: Call, uuid: str) -> Response:
    standing, body = await call.provider(uuid), await call.body(ALL)
    standing.expect(body[GENERATION.name])
    await check_classes(call, body["inventories"], "Unknown resource class in inventory")
    inventories = inventories_of(call, uuid, body["inventories"])
    standing = await _edit(call, standing, lambda _: inventories, body[GENERATION.name])
    return call.answer(_all_shown(standing))


@route("POST /resource_providers/{uuid}/inventories", body=NEW, status=201)
async def create_inventory(call: Call, uuid: str) -> Response:
    standing, body = await call.provider(uuid), await call.body(NEW)
    name = body["resource_class"]
    inventory = _inventory(call, "create", uuid, name, body)
    await check_classes(call, [name], "Unable to create inventory")

    def add(inventories: Inventories) -> Inventories:
        if name in inventories:
            raise StaleGeneration(f"Update conflict: the provider has {name} already. Use PUT.")
        return {**inventories, name: inventory}

    standing = await _edit(call, standing, add)
    location = f"/resource_providers/{standing.provider.uuid}/inventories/{name}"
    return call.answer(_one_shown(standing, name), 201, location)


@route(
    "DELETE /resource_providers/{uuid}/inventories",
    since=Since.DELETE_ALL_INVENTORIES,
    status_before=405,
    status=204,
)
async def delete_inventories(call: Call, uuid: str) -> Response:
    await _edit(call, await call.provider(uuid), lambda _: {})
    return call.done()


@route("GET /resource_providers/{uuid}/inventories/{name}")
async def show_inventory(call: Call, uuid: str, name: str) -> Response:
    standing = await call.provider(uuid)
    if name not in standing.provider.inventories:
        raise NotFound(f"No inventory of class {listed([name])} for {uuid}.")
    return call.answer(_one_shown(standing, name))


@route("PUT /resource_providers/{uuid}/inventories/{name}", body=ONE)
async def update_inventory(call: Call, uuid: str, name: str) -> Response:
    standing, body = await call.provider(uuid), await call.body(ONE)
    standing.expect(body[GENERATION.name])
    inventory = _inventory(call, "update", uuid, name, body)

    def update(inventories: Inventories) -> Inventories:
        if name not in inventories:
            raise InvalidRequest(
                f"No inventory record with resource class {listed([name])} for {uuid}. Use POST."
            )
        return {**inventories, name: inventory}

    standing = await _edit(call, standing, update, body[GENERATION.name])
    return call.answer(_one_shown(standing, name))


@route("DELETE /resource_providers/{uuid}/inventories/{name}", status=204)
async def delete_inventory(call: Call, uuid: str, name: str) -> Response:
    def remove(inventories: Inventories) -> Inventories:
        if name not in inventories:
            raise NotFound(f"No inventory of class {listed([name])} found for delete.")
        return {other: kept for other, kept in inventories.items() if other != name}

    await _edit(call, await call.provider(uuid), remove)
    return call.done()


def inventories_of(call: Call, uuid: str, records: Mapping[str, Any]) -> Inventories:
    return {name: _inventory(call, "update", uuid, name, one) for name, one in records.items()}


async def check_classes(call: Call, names: Iterable[str], refusal: str) -> None:
    if unknown := await call.sources.classes.unknown(names):
        raise InvalidRequest(f"{refusal}: No such resource class {listed(unknown)}.")


def _inventory(call: Call, verb: str, uuid: str, name: str, record: Mapping[str, Any]) -> Inventory:
    figures = {field.name: record[field.name] for field in _FIGURES if field.name in record}
    figures["allocation_ratio"] = float(figures.get("allocation_ratio", 1))
    spare = figures["total"] - figures.get("reserved", 0)
    least, excess = (0, "") if call.has(Since.ALL_RESERVED) else (1, " or equal to")
    if spare < least:
        raise InvalidRequest(
            f"Unable to {verb} inventory for resource provider {uuid}: "
            f"the reserved amount of {listed([name])} is greater than{excess} total."
        )
    return Inventory(**figures)


async def _edit(
    call: Call,
    standing: ProviderWithUsage,
    edit: Callable[[Inventories], Inventories],
    generation: int | None = None,
) -> ProviderWithUsage:
    uuid = standing.provider.uuid
    change = EditProvider(uuid, lambda p: replace(p, inventories=edit(p.inventories)), generation)
    return await call.store.write(change)


def _all_shown(standing: ProviderWithUsage) -> dict[str, object]:
    return {GENERATION.name: standing.generation, "inventories": standing.provider.inventories}


def _one_shown(standing: ProviderWithUsage, name: str) -> dict[str, object]:
    return {GENERATION.name: standing.generation, **asdict(standing.provider.inventories[name])}
