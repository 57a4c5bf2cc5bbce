"""/usages, and /resource_providers/{uuid}/usages"""

from collections.abc import Iterable

from fastapi import Response

from ...store.placement.lookups import UsageTotal, usage_totals
from .call import Call
from .policy import also_the_projects_reader
from .routes import Routes
from .shapes import GENERATION, NAME, Field, Record, optional
from .versions import Since

route = Routes()

UNKNOWN_TYPE = "unknown"
FILTERS = Record(
    Field("project_id", NAME),
    optional("user_id", NAME),
    optional(
        "consumer_type", NAME | {"pattern": "^([A-Z0-9_]+|all|unknown)$"}, Since.CONSUMER_TYPES
    ),
)


@route("GET /resource_providers/{uuid}/usages")
async def show_provider_usages(call: Call, uuid: str) -> Response:
    standing = await call.provider(uuid)
    usages = {name: standing.usage.used.get(name, 0) for name in standing.provider.inventories}
    return call.answer({GENERATION.name: standing.generation, "usages": usages})


@route("GET /usages", since=Since.PROJECT_USAGES, query=FILTERS, rule=also_the_projects_reader)
async def show_project_usages(call: Call) -> Response:
    query = call.query(FILTERS)
    found = await usage_totals(call.store.database, query["project_id"], query.get("user_id"))
    if not call.has(Since.CONSUMER_TYPES):
        return call.answer({"usages": _total(found.values()).used})
    by_type = {kind or UNKNOWN_TYPE: tally for kind, tally in found.items()}
    if (wanted := query.get("consumer_type")) == "all":
        by_type = {"all": _total(found.values())}
    usages = {
        kind: {**tally.used, "consumer_count": tally.consumers}
        for kind, tally in by_type.items()
        if tally.consumers and wanted in (None, kind)
    }
    return call.answer({"usages": usages})


def _total(parts: Iterable[UsageTotal]) -> UsageTotal:
    total = UsageTotal()
    for part in parts:
        total.consumers += part.consumers
        total.used += part.used
    return total
