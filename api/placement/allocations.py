"""The handlers for ``/allocations`` and ``/resource_providers/{uuid}/allocations``."""

from collections.abc import Iterable, Mapping
from typing import Any

from fastapi import Response
from oslo_utils.uuidutils import is_uuid_like

from ...objects.errors import InvalidRequest
from ...providers.names import canonical
from ...store.placement.allocations import Allocate, ConsumerAllocations, ReleaseConsumer
from ...store.placement.generations import consumer_generation
from ...store.placement.lookups import ReadConsumer
from ...store.records import UNKNOWN_OWNER
from .call import Call
from .inventories import check_classes
from .routes import Routes
from .schemas import (
    AMOUNT,
    CAPITALS,
    GENERATION,
    INTEGER,
    NAME,
    UUID,
    UUID_KEY,
    Field,
    ObjectSchema,
    VersionedSchema,
    by_uuid,
    keyed,
    optional,
)
from .usages import UNKNOWN_TYPE
from .versions import Since

route = Routes()

_RESOURCES = Field("resources", keyed(CAPITALS, AMOUNT))
_LISTED = ObjectSchema(Field("resource_provider", ObjectSchema(Field("uuid", UUID))), _RESOURCES)
# A client may send back what it read. The provider's generation and the mappings are not used.
_KEYED = ObjectSchema(_RESOURCES, optional("generation", INTEGER))
_MAPPINGS = keyed("^[a-zA-Z0-9_-]{0,64}$", {"type": "array", "minItems": 1, "items": UUID})
_CONSUMER_FIELDS = (
    Field("project_id", NAME, Since.CONSUMER_OWNERS),
    Field("user_id", NAME, Since.CONSUMER_OWNERS),
    Field("consumer_generation", {"type": ["integer", "null"]}, Since.CONSUMER_GENERATIONS),
    optional("mappings", _MAPPINGS, Since.MAPPINGS),
    Field("consumer_type", NAME | {"pattern": CAPITALS}, Since.CONSUMER_TYPES),
)
_ALLOCATIONS = VersionedSchema(
    {
        Since.ALWAYS: {"type": "array", "minItems": 1, "items": _LISTED},
        Since.ALLOCATIONS_BY_PROVIDER: keyed(UUID_KEY, _KEYED),
        Since.CONSUMER_GENERATIONS: keyed(UUID_KEY, _KEYED, min_keys=0),
    }
)
ONE = ObjectSchema(Field("allocations", _ALLOCATIONS), *_CONSUMER_FIELDS)
ONE_OF_MANY = ObjectSchema(
    Field("allocations", keyed(UUID_KEY, _KEYED, min_keys=0)), *_CONSUMER_FIELDS
)
MANY = VersionedSchema({Since.MANY_CONSUMERS: keyed(UUID_KEY, ONE_OF_MANY)})


@route("GET /allocations/{consumer_uuid}")
async def show_allocations(call: Call, consumer_uuid: str) -> Response:
    if (found := await call.store.read(ReadConsumer(canonical(consumer_uuid)))) is None:
        return call.json_response({"allocations": {}})
    consumer, providers = found
    allocations = {
        uuid: {"resources": resources, "generation": stored.generation}
        for (uuid, resources), stored in zip(consumer.allocations.items(), providers, strict=True)
    }
    generation = consumer_generation(consumer.generation)
    fields = (
        ("allocations", allocations, Since.ALWAYS),
        ("project_id", consumer.project_id, Since.ALLOCATIONS_BY_PROVIDER),
        ("user_id", consumer.user_id, Since.ALLOCATIONS_BY_PROVIDER),
        ("consumer_generation", generation, Since.CONSUMER_GENERATIONS),
        ("consumer_type", consumer.type or UNKNOWN_TYPE, Since.CONSUMER_TYPES),
    )
    return call.json_response({name: value for name, value, since in fields if call.has(since)})


@route("PUT /allocations/{consumer_uuid}", body=ONE, status=204)
async def replace_allocations(call: Call, consumer_uuid: str) -> Response:
    if not is_uuid_like(consumer_uuid):
        raise InvalidRequest(f"Malformed consumer_uuid: {consumer_uuid[:64]!r} is not a UUID.")
    consumers = await consumer_allocations_of(call, {consumer_uuid: await call.body(ONE)})
    await call.store.write(Allocate(consumers))
    return call.empty_response()


@route("DELETE /allocations/{consumer_uuid}", status=204)
async def delete_allocations(call: Call, consumer_uuid: str) -> Response:
    await call.store.write(ReleaseConsumer(canonical(consumer_uuid)))
    return call.empty_response()


@route("POST /allocations", since=Since.MANY_CONSUMERS, body=MANY, status=204)
async def replace_allocations_of_many(call: Call) -> Response:
    await call.store.write(Allocate(await consumer_allocations_of(call, await call.body(MANY))))
    return call.empty_response()


@route("GET /resource_providers/{uuid}/allocations")
async def list_provider_allocations(call: Call, uuid: str) -> Response:
    holders = await call.shared.holders.of(canonical(uuid))
    allocations: dict[str, dict[str, object]] = {}
    for consumer, holder in holders.consumers.items():
        allocations[consumer] = {"resources": holder.resources}
        if call.has(Since.CONSUMER_GENERATIONS):
            allocations[consumer]["consumer_generation"] = holder.generation
    return call.json_response({"allocations": allocations, GENERATION.name: holders.generation})


async def consumer_allocations_of(
    call: Call, records: Mapping[str, Any]
) -> list[ConsumerAllocations]:
    """Convert validated bodies, keyed by consumer, to the allocations to write."""
    consumers = [
        ConsumerAllocations(
            uuid,
            by_uuid(_resources_by_provider(record["allocations"])),
            record.get("project_id", UNKNOWN_OWNER),
            record.get("user_id", UNKNOWN_OWNER),
            record.get("consumer_type"),
            checks_generation="consumer_generation" in record,
            generation=record.get("consumer_generation"),
        )
        for uuid, record in by_uuid(records.items()).items()
    ]
    classes = (
        name for one in consumers for resources in one.allocations.values() for name in resources
    )
    await check_classes(call, classes, "Unable to allocate inventory for consumer")
    return consumers


def _resources_by_provider(
    allocations: list[Any] | dict[str, Any],
) -> Iterable[tuple[str, dict[str, int]]]:
    if isinstance(allocations, list):
        return ((one["resource_provider"]["uuid"], one["resources"]) for one in allocations)
    return ((uuid, one["resources"]) for uuid, one in allocations.items())
