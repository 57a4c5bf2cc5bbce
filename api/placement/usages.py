"""The handlers for ``/usages`` and ``/resource_providers/{uuid}/usages``."""

from collections.abc import Iterable

from fastapi import Response

from ...store.placement.lookups import UsageTotal, usage_totals
from .call import Call
from .routes import Routes
from .schemas import GENERATION, NAME, Field, ObjectSchema, optional
from .versions import Since

route = Routes()

UNKNOWN_TYPE = "unknown"
FILTERS = ObjectSchema(
    Field("project_id", NAME),
    optional("user_id", NAME),
    optional(
        "consumer_type", NAME | {"pattern": "^([A-Z0-9_]+|all|unknown)$"}, Since.CONSUMER_TYPES
    ),
)


@route("GET /resource_providers/{uuid}/usages")
async def show_provider_usages(call: Call, uuid: str) -> Response:
    stored = await call.provider(uuid)
    usages = {name: stored.usage.used.get(name, 0) for name in stored.provider.inventories}
    return call.json_response({GENERATION.name: stored.generation, "usages": usages})


@route("GET /usages", since=Since.PROJECT_USAGES, query=FILTERS)
async def show_project_usages(call: Call) -> Response:
    query = call.query(FILTERS)
    found = await usage_totals(call.store.database, query["project_id"], query.get("user_id"))
    if not call.has(Since.CONSUMER_TYPES):
        return call.json_response({"usages": _total(found.values()).used})
    by_type = {kind or UNKNOWN_TYPE: total for kind, total in found.items()}
    if (wanted := query.get("consumer_type")) == "all":
        by_type = {"all": _total(found.values())}
    usages = {
        kind: {**total.used, "consumer_count": total.consumers}
        for kind, total in by_type.items()
        if total.consumers and wanted in (None, kind)
    }
    return call.json_response({"usages": usages})


def _total(parts: Iterable[UsageTotal]) -> UsageTotal:
    total = UsageTotal()
    for part in parts:
        total.consumers += part.consumers
        total.used += part.used
    return total
