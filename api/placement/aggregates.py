"""/resource_providers/{uuid}/aggregates"""

from collections.abc import Sequence
from dataclasses import replace

from fastapi import Response

from ...objects.errors import InvalidRequest
from ...providers.names import canonical
from ...store.placement.generations import ProviderWithUsage
from ...store.placement.providers import EditProvider
from .call import Call
from .routes import Routes
from .shapes import GENERATION, UUID, Eras, Field, Record
from .versions import Since

route = Routes(Since.AGGREGATES)

# Not "uniqueItems", which compares every pair of a list that cannot be sorted.
_UUIDS = {"type": "array", "items": UUID}
AGGREGATES = Eras(
    {
        Since.AGGREGATES: _UUIDS,
        Since.AGGREGATE_GENERATIONS: Record(Field("aggregates", _UUIDS), GENERATION),
    }
)


@route("GET /resource_providers/{uuid}/aggregates")
async def list_provider_aggregates(call: Call, uuid: str) -> Response:
    standing = await call.provider(uuid)
    return _answer(call, standing, sorted(standing.provider.aggregates))


@route("PUT /resource_providers/{uuid}/aggregates", body=AGGREGATES)
async def replace_provider_aggregates(call: Call, uuid: str) -> Response:
    standing, body = await call.provider(uuid), await call.body(AGGREGATES)
    counted = call.has(Since.AGGREGATE_GENERATIONS)
    texts, generation = (body["aggregates"], body[GENERATION.name]) if counted else (body, None)
    uuids = [canonical(text) for text in texts]
    if len(aggregates := frozenset(uuids)) < len(uuids):
        raise InvalidRequest("JSON does not validate: the list has non-unique elements.")
    change = EditProvider(
        standing.provider.uuid,
        lambda provider: replace(provider, aggregates=aggregates),
        generation,
        steps=int(counted),
    )
    return _answer(call, await call.store.write(change), uuids)


def _answer(call: Call, standing: ProviderWithUsage, uuids: Sequence[str]) -> Response:
    shown: dict[str, object] = {"aggregates": uuids}
    if call.has(Since.AGGREGATE_GENERATIONS):
        shown[GENERATION.name] = standing.generation
    return call.answer(shown)
