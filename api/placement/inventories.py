"""The handlers for ``/resource_providers/{uuid}/inventories``."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

from fastapi import Response

from ...objects.errors import InvalidRequest, NotFound, StaleGeneration
from ...providers.provider import MAX_RATIO, Inventory
from ...store.placement.generations import ProviderWithUsage
from ...store.placement.providers import EditProvider
from .call import Call
from .parameters import listed
from .routes import Routes
from .schemas import AMOUNT, CAPITALS, GENERATION, NAME, Field, ObjectSchema, keyed, optional
from .versions import Since

Inventories = Mapping[str, Inventory]

route = Routes()

_INVENTORY_FIELDS = (
    Field("total", AMOUNT),
    optional("reserved", AMOUNT | {"minimum": 0}),
    optional("min_unit", AMOUNT),
    optional("max_unit", AMOUNT),
    optional("step_size", AMOUNT),
    optional("allocation_ratio", {"type": "number", "minimum": 0, "maximum": MAX_RATIO}),
)
_ANY_GENERATION = replace(GENERATION, required=False)  # clients send it back, and it is not read
NEW = ObjectSchema(
    *_INVENTORY_FIELDS, Field("resource_class", NAME | {"pattern": CAPITALS}), _ANY_GENERATION
)
ONE = ObjectSchema(*_INVENTORY_FIELDS, GENERATION)
ALL = ObjectSchema(
    GENERATION,
    Field(
        "inventories",
        keyed(CAPITALS, ObjectSchema(*_INVENTORY_FIELDS, _ANY_GENERATION), min_keys=0),
    ),
)


@route("GET /resource_providers/{uuid}/inventories")
async def list_inventories(call: Call, uuid: str) -> Response:
    return call.json_response(_all_shown(await call.provider(uuid)))


@route("PUT /resource_providers/{uuid}/inventories", body=ALL)
async def replace_inventories(call: Call, uuid: str) -> Response:
    stored, body = await call.provider(uuid), await call.body(ALL)
    stored.expect(body[GENERATION.name])
    await check_classes(call, body["inventories"], "Unknown resource class in inventory")
    inventories = inventories_of(call, uuid, body["inventories"])
    stored = await _edit(call, stored, lambda _: inventories, body[GENERATION.name])
    return call.json_response(_all_shown(stored))


@route("POST /resource_providers/{uuid}/inventories", body=NEW, status=201)
async def create_inventory(call: Call, uuid: str) -> Response:
    stored, body = await call.provider(uuid), await call.body(NEW)
    name = body["resource_class"]
    inventory = _inventory(call, "create", uuid, name, body)
    await check_classes(call, [name], "Unable to create inventory")

    def add(inventories: Inventories) -> Inventories:
        if name in inventories:
            raise StaleGeneration(f"Update conflict: the provider has {name} already. Use PUT.")
        return {**inventories, name: inventory}

    stored = await _edit(call, stored, add)
    location = f"/resource_providers/{stored.provider.uuid}/inventories/{name}"
    return call.json_response(_one_shown(stored, name), 201, location)


@route(
    "DELETE /resource_providers/{uuid}/inventories",
    since=Since.DELETE_ALL_INVENTORIES,
    status_before=405,
    status=204,
)
async def delete_inventories(call: Call, uuid: str) -> Response:
    await _edit(call, await call.provider(uuid), lambda _: {})
    return call.empty_response()


@route("GET /resource_providers/{uuid}/inventories/{name}")
async def show_inventory(call: Call, uuid: str, name: str) -> Response:
    stored = await call.provider(uuid)
    if name not in stored.provider.inventories:
        raise NotFound(f"No inventory of class {listed([name])} for {uuid}.")
    return call.json_response(_one_shown(stored, name))


@route("PUT /resource_providers/{uuid}/inventories/{name}", body=ONE)
async def update_inventory(call: Call, uuid: str, name: str) -> Response:
    stored, body = await call.provider(uuid), await call.body(ONE)
    stored.expect(body[GENERATION.name])
    inventory = _inventory(call, "update", uuid, name, body)

    def update(inventories: Inventories) -> Inventories:
        if name not in inventories:
            raise InvalidRequest(
                f"No inventory record with resource class {listed([name])} for {uuid}. Use POST."
            )
        return {**inventories, name: inventory}

    stored = await _edit(call, stored, update, body[GENERATION.name])
    return call.json_response(_one_shown(stored, name))


@route("DELETE /resource_providers/{uuid}/inventories/{name}", status=204)
async def delete_inventory(call: Call, uuid: str, name: str) -> Response:
    def remove(inventories: Inventories) -> Inventories:
        if name not in inventories:
            raise NotFound(f"No inventory of class {listed([name])} found for delete.")
        return {other: kept for other, kept in inventories.items() if other != name}

    await _edit(call, await call.provider(uuid), remove)
    return call.empty_response()


def inventories_of(call: Call, uuid: str, records: Mapping[str, Any]) -> Inventories:
    """Convert validated bodies, keyed by resource class, to a provider's inventories."""
    return {name: _inventory(call, "update", uuid, name, one) for name, one in records.items()}


async def check_classes(call: Call, names: Iterable[str], refusal: str) -> None:
    """Refuse resource classes that do not exist, with a message that starts with ``refusal``."""
    if unknown := await call.shared.classes.unknown(names):
        raise InvalidRequest(f"{refusal}: No such resource class {listed(unknown)}.")


def _inventory(call: Call, verb: str, uuid: str, name: str, record: Mapping[str, Any]) -> Inventory:
    values = {field.name: record[field.name] for field in _INVENTORY_FIELDS if field.name in record}
    values["allocation_ratio"] = float(values.get("allocation_ratio", 1))
    spare = values["total"] - values.get("reserved", 0)
    least, excess = (0, "") if call.has(Since.ALL_RESERVED) else (1, " or equal to")
    if spare < least:
        raise InvalidRequest(
            f"Unable to {verb} inventory for resource provider {uuid}: "
            f"the reserved amount of {listed([name])} is greater than{excess} total."
        )
    return Inventory(**values)


async def _edit(
    call: Call,
    stored: ProviderWithUsage,
    edit: Callable[[Inventories], Inventories],
    generation: int | None = None,
) -> ProviderWithUsage:
    uuid = stored.provider.uuid
    change = EditProvider(uuid, lambda p: replace(p, inventories=edit(p.inventories)), generation)
    return await call.store.write(change)


def _all_shown(stored: ProviderWithUsage) -> dict[str, object]:
    return {GENERATION.name: stored.generation, "inventories": stored.provider.inventories}


def _one_shown(stored: ProviderWithUsage, name: str) -> dict[str, object]:
    return {GENERATION.name: stored.generation, **asdict(stored.provider.inventories[name])}
