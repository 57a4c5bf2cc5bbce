"""/allocations, and /resource_providers/{uuid}/allocations"""

from collections.abc import Iterable, Mapping
from typing import Any

from fastapi import Response
from oslo_utils.uuidutils import is_uuid_like

from ...objects.errors import InvalidRequest
from ...providers.names import canonical
from ...store.placement.allocations import Allocate, ConsumerAllocations, ReleaseConsumer
from ...store.placement.generations import consumer_generation
from ...store.placement.lookups import ReadConsumer, ReadHolders
from ...store.records import UNKNOWN_OWNER
from .call import Call
from .inventories import check_classes
from .routes import Routes
from .shapes import (
    AMOUNT,
    CAPITALS,
    GENERATION,
    INTEGER,
    NAME,
    UUID,
    UUID_KEY,
    Eras,
    Field,
    Record,
    by_uuid,
    keyed,
    optional,
)
from .usages import UNKNOWN_TYPE
from .versions import Since

route = Routes()

_RESOURCES = Field("resources", keyed(CAPITALS, AMOUNT))
_LISTED = Record(Field("resource_provider", Record(Field("uuid", UUID))), _RESOURCES)
# A client may send back what it read. The provider's generation and the mappings are not used.
_KEYED = Record(_RESOURCES, optional("generation", INTEGER))
_MAPPINGS = keyed("^[a-zA-Z0-9_-]{0,64}$", {"type": "array", "minItems": 1, "items": UUID})
_ABOUT_THE_CONSUMER = (
    Field("project_id", NAME, Since.CONSUMER_OWNERS),
    Field("user_id", NAME, Since.CONSUMER_OWNERS),
    Field("consumer_generation", {"type": ["integer", "null"]}, Since.CONSUMER_GENERATIONS),
    optional("mappings", _MAPPINGS, Since.MAPPINGS),
    Field("consumer_type", NAME | {"pattern": CAPITALS}, Since.CONSUMER_TYPES),
)
_ALLOCATIONS = Eras(
    {
        Since.ALWAYS: {"type": "array", "minItems": 1, "items": _LISTED},
        Since.ALLOCATIONS_BY_PROVIDER: keyed(UUID_KEY, _KEYED),
        Since.CONSUMER_GENERATIONS: keyed(UUID_KEY, _KEYED, fewest=0),
    }
)
ONE = Record(Field("allocations", _ALLOCATIONS), *_ABOUT_THE_CONSUMER)
ONE_OF_MANY = Record(Field("allocations", keyed(UUID_KEY, _KEYED, fewest=0)), *_ABOUT_THE_CONSUMER)
MANY = Eras({Since.MANY_CONSUMERS: keyed(UUID_KEY, ONE_OF_MANY)})


@route("GET /allocations/{consumer_uuid}")
async def show_allocations(call: Call, consumer_uuid: str) -> Response:
    if (found := await call.store.read(ReadConsumer(canonical(consumer_uuid)))) is None:
        return call.answer({"allocations": {}})
    consumer, standings = found
    allocations = {
        uuid: {"resources": resources, "generation": standing.generation}
        for (uuid, resources), standing in zip(consumer.allocations.items(), standings, strict=True)
    }
    fields = (
        ("allocations", allocations, Since.ALWAYS),
        ("project_id", consumer.project_id, Since.ALLOCATIONS_BY_PROVIDER),
        ("user_id", consumer.user_id, Since.ALLOCATIONS_BY_PROVIDER),
        ("consumer_generation", consumer_generation(consumer), Since.CONSUMER_GENERATIONS),
        ("consumer_type", consumer.type or UNKNOWN_TYPE, Since.CONSUMER_TYPES),
    )
    return call.answer({name: value for name, value, since in fields if call.has(since)})


@route("PUT /allocations/{consumer_uuid}", body=ONE, status=204)
async def replace_allocations(call: Call, consumer_uuid: str) -> Response:
    if not is_uuid_like(consumer_uuid):
        raise InvalidRequest(f"Malformed consumer_uuid: {consumer_uuid[:64]!r} is not a UUID.")
    holdings = await holdings_of(call, {consumer_uuid: await call.body(ONE)})
    await call.store.write(Allocate(holdings))
    return call.done()


@route("DELETE /allocations/{consumer_uuid}", status=204)
async def delete_allocations(call: Call, consumer_uuid: str) -> Response:
    await call.store.write(ReleaseConsumer(canonical(consumer_uuid)))
    return call.done()


@route("POST /allocations", since=Since.MANY_CONSUMERS, body=MANY, status=204)
async def replace_allocations_of_many(call: Call) -> Response:
    await call.store.write(Allocate(await holdings_of(call, await call.body(MANY))))
    return call.done()


@route("GET /resource_providers/{uuid}/allocations")
async def list_provider_allocations(call: Call, uuid: str) -> Response:
    standing, consumers = await call.store.read(ReadHolders(canonical(uuid)))
    allocations: dict[str, dict[str, object]] = {}
    for consumer in consumers:
        allocations[consumer.uuid] = {"resources": consumer.allocations[standing.provider.uuid]}
        if call.has(Since.CONSUMER_GENERATIONS):
            allocations[consumer.uuid]["consumer_generation"] = consumer_generation(consumer)
    return call.answer({"allocations": allocations, GENERATION.name: standing.generation})


async def holdings_of(call: Call, records: Mapping[str, Any]) -> list[ConsumerAllocations]:
    holdings = [
        ConsumerAllocations(
            uuid,
            by_uuid(_shares(record["allocations"])),
            record.get("project_id", UNKNOWN_OWNER),
            record.get("user_id", UNKNOWN_OWNER),
            record.get("consumer_type"),
            checks_generation="consumer_generation" in record,
            generation=record.get("consumer_generation"),
        )
        for uuid, record in by_uuid(records.items()).items()
    ]
    classes = (name for one in holdings for share in one.allocations.values() for name in share)
    await check_classes(call, classes, "Unable to allocate inventory for consumer")
    return holdings


def _shares(allocations: list[Any] | dict[str, Any]) -> Iterable[tuple[str, dict[str, int]]]:
    if isinstance(allocations, list):
        return ((one["resource_provider"]["uuid"], one["resources"]) for one in allocations)
    return ((uuid, one["resources"]) for uuid, one in allocations.items())
