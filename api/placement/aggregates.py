"""The handlers for ``/resource_providers/{uuid}/aggregates``."""

from collections.abc import Sequence
from dataclasses import replace

from fastapi import Response

from ...objects.errors import InvalidRequest
from ...providers.names import canonical
from ...store.placement.generations import ProviderWithUsage
from ...store.placement.providers import EditProvider
from .call import Call
from .routes import Routes
from .schemas import GENERATION, UUID, Field, ObjectSchema, VersionedSchema
from .versions import Since

route = Routes(Since.AGGREGATES)

# Not "uniqueItems", which compares every pair of a list that cannot be sorted.
_UUIDS = {"type": "array", "items": UUID}
AGGREGATES = VersionedSchema(
    {
        Since.AGGREGATES: _UUIDS,
        Since.AGGREGATE_GENERATIONS: ObjectSchema(Field("aggregates", _UUIDS), GENERATION),
    }
)


@route("GET /resource_providers/{uuid}/aggregates")
async def list_provider_aggregates(call: Call, uuid: str) -> Response:
    stored = await call.provider(uuid)
    return _response(call, stored, sorted(stored.provider.aggregates))


@route("PUT /resource_providers/{uuid}/aggregates", body=AGGREGATES)
async def replace_provider_aggregates(call: Call, uuid: str) -> Response:
    stored, body = await call.provider(uuid), await call.body(AGGREGATES)
    has_generations = call.has(Since.AGGREGATE_GENERATIONS)
    texts, generation = (
        (body["aggregates"], body[GENERATION.name]) if has_generations else (body, None)
    )
    uuids = [canonical(text) for text in texts]
    if len(aggregates := frozenset(uuids)) < len(uuids):
        raise InvalidRequest("JSON does not validate: the list has non-unique elements.")
    change = EditProvider(
        stored.provider.uuid,
        lambda provider: replace(provider, aggregates=aggregates),
        generation,
        steps=int(has_generations),
    )
    return _response(call, await call.store.write(change), uuids)


def _response(call: Call, stored: ProviderWithUsage, uuids: Sequence[str]) -> Response:
    shown: dict[str, object] = {"aggregates": uuids}
    if call.has(Since.AGGREGATE_GENERATIONS):
        shown[GENERATION.name] = stored.generation
    return call.json_response(shown)
