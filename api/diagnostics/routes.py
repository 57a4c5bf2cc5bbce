"""The diagnostics routes. Each looks up the names that it is given, and calls a scheduler."""

from dataclasses import replace
from typing import Annotated

import orjson
from fastapi import APIRouter, Depends, Query, Response
from pydantic import Field

from ...objects.errors import InvalidRequest, NotFound
from ...objects.messages.diagnostics import (
    Capacity,
    Decision,
    Decisions,
    DrainPlan,
    Explanation,
    FleetMap,
    Trees,
)
from ...rpc.diagnostics import DiagnosticsAPI
from ..common.auth import Admin, RpcContext
from ..common.backend import TheBackend
from ..common.bodies import Body
from . import hardware, lookups

router = APIRouter()
router.include_router(hardware.router)

MAX_INSTANCES = 10_000
MAX_NAMES = 10_000
MAX_TREES = 500
MAX_DECISIONS = 200

Name = Annotated[str, Query(min_length=1, max_length=255)]
AnyName = Annotated[str | None, Query(min_length=1, max_length=255)]
Names = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=255)]],
    Field(max_length=MAX_NAMES, default_factory=list),
]


class Drain(Body):
    """The hosts to plan a drain of, by name, zone or aggregate."""

    hosts: Names
    zones: Names
    aggregates: Names


async def _diagnostics_api(backend: TheBackend) -> DiagnosticsAPI:
    return DiagnosticsAPI(backend.transport, backend.settings)


Scheduler = Annotated[DiagnosticsAPI, Depends(_diagnostics_api)]


@router.get("/explain", response_model=Explanation)
async def explain_request(
    backend: TheBackend,
    scheduler: Scheduler,
    context: RpcContext,
    caller: Admin,
    flavor: Name,
    image: AnyName = None,
    zone: AnyName = None,
    group: AnyName = None,
    host: AnyName = None,
    count: Annotated[int, Query(ge=1, le=MAX_INSTANCES)] = 1,
) -> Response:
    """Show where these servers would go, or why no host fits. `host` adds that host's result."""
    zone = zone or backend.settings.default.default_schedule_zone
    spec = await lookups.spec(backend.store, caller, flavor, image, zone, group, count)
    return _json(await scheduler.explain(context, spec, host))


@router.get("/explain/{server:path}", response_model=Decision)
async def explain_server(
    backend: TheBackend, scheduler: Scheduler, context: RpcContext, server: str
) -> Response:
    """Show the latest decision about a server, which is given by name or UUID."""
    found = await scheduler.decisions(context, await lookups.server(backend.store, server), 1)
    if not found.decisions:
        raise NotFound(
            f"No decision about the server {server[:80]!r} is on record. It was never scheduled "
            "here, or later decisions have pushed it out."
        )
    return _json(found.decisions[0])


@router.get("/decisions", response_model=Decisions)
async def list_decisions(
    backend: TheBackend,
    scheduler: Scheduler,
    context: RpcContext,
    server: AnyName = None,
    limit: Annotated[int, Query(ge=1, le=MAX_DECISIONS)] = 50,
) -> Response:
    """List recent placements and refusals, the latest first."""
    uuid = await lookups.server(backend.store, server) if server else None
    return _json(await scheduler.decisions(context, uuid, limit))


@router.get("/capacity", response_model=Capacity)
async def show_capacity(
    backend: TheBackend,
    scheduler: Scheduler,
    context: RpcContext,
    caller: Admin,
    flavor: AnyName = None,
) -> Response:
    """Show capacity and use by zone and aggregate, and how many more of each flavor fit."""
    specs = await lookups.flavor_specs(backend.store, caller, flavor)
    capacity = await scheduler.capacity(context, specs)
    if flavor:
        headroom = capacity.fleet.flavors[0]
        capacity = replace(capacity, fits=headroom.fits, runs_out=headroom.runs_out)
    return _json(capacity)


@router.post("/drain", response_model=DrainPlan)
async def plan_drain(body: Drain, scheduler: Scheduler, context: RpcContext) -> Response:
    """Plan where each server of these hosts would go. Nothing is moved."""
    if not (body.hosts or body.zones or body.aggregates):
        raise InvalidRequest("Name a host, a zone or an aggregate to drain.")
    return _json(await scheduler.drain(context, body.hosts, body.zones, body.aggregates))


@router.get("/tree", response_model=Trees)
async def show_trees(
    scheduler: Scheduler,
    context: RpcContext,
    host: AnyName = None,
    marker: AnyName = None,
    limit: Annotated[int, Query(ge=1, le=MAX_TREES)] = MAX_TREES,
) -> Response:
    """Show providers, inventory, use and traits: of one host, node or sharing provider, or all."""
    return _json(await scheduler.trees(context, host, marker, limit))


@router.get("/fleet", response_model=FleetMap)
async def show_fleet(scheduler: Scheduler, context: RpcContext) -> Response:
    """Show each node's zone, state and use, as columns."""
    return _json(await scheduler.fleet(context))


def _json(result: object) -> Response:
    """Serialise a result directly. It was validated as it came off the bus, so FastAPI need not."""
    return Response(orjson.dumps(result), media_type="application/json")
