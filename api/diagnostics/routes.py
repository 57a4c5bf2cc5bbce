"""The diagnostics routes. Each looks up the names that it is given, and calls a scheduler."""

from dataclasses import replace
from typing import Annotated, get_args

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
from ...objects.messages.plans import (
    MAX_MOVES,
    DomainKind,
    Goal,
    MappedDrainPlan,
    RebalanceOptions,
    RebalancePlan,
    RollingPlan,
    Survival,
)
from ...objects.network import NetworkRequest, NetworkRequestList
from ...providers.names import check_uuids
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
Text = Annotated[str, Field(min_length=1, max_length=255)]
Names = Annotated[list[Text], Field(max_length=MAX_NAMES, default_factory=list)]
Count = Annotated[int, Field(ge=1, le=MAX_MOVES)]


class Drain(Body):
    """The hosts to plan a drain of, by name, zone or aggregate."""

    hosts: Names
    zones: Names
    aggregates: Names

    def check(self) -> None:
        if not (self.hosts or self.zones or self.aggregates):
            raise InvalidRequest("Name a host, a zone or an aggregate to drain.")


class DrainOnce(Drain):
    """The hosts to drain together, and whether the plan is to have maps of the fleet."""

    maps: bool = False


class Waves(Drain):
    """The hosts to drain in waves, those of them that are done, and limits on the plan."""

    done: Names
    max_hosts: Count | None = None
    max_waves: Count | None = None


class Rebalance(Body):
    """The goal of a rebalance, its hosts and its limits."""

    goal: Goal
    flavor: Text | None = None
    image: Text | None = None
    project: Text | None = None
    count: Count | None = None
    zone: Text | None = None
    aggregate: Text | None = None
    max_moves: int = Field(MAX_MOVES, ge=0, le=MAX_MOVES)
    allow_cold: bool = False
    maps: bool = False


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
    project: AnyName = None,
    network: AnyName = None,
    count: Annotated[int, Query(ge=1, le=MAX_INSTANCES)] = 1,
) -> Response:
    """Show where these servers would go, or why no host fits. `host` adds that host's result."""
    zone = zone or backend.settings.default.default_schedule_zone
    caller = lookups.on_behalf_of(backend, caller, project)
    spec = await lookups.spec(backend.store, caller, flavor, image, zone, group, count)
    if network:
        attached = NetworkRequest(network_id=check_uuids([network], "network")[0])
        spec.requested_networks = NetworkRequestList(objects=[attached])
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
    before: Annotated[float | None, Query(allow_inf_nan=False)] = None,
    refused: bool = False,
) -> Response:
    """List recent placements and refusals, the latest first. `before` is a decision's `at`."""
    uuid = await lookups.server(backend.store, server) if server else None
    if before is None and not refused:  # a scheduler of any release answers this
        return _json(await scheduler.decisions(context, uuid, limit))
    return _json(await scheduler.find_decisions(context, uuid, limit, before, refused))


@router.get("/capacity", response_model=Capacity)
async def show_capacity(
    backend: TheBackend,
    scheduler: Scheduler,
    context: RpcContext,
    caller: Admin,
    flavor: AnyName = None,
    project: AnyName = None,
) -> Response:
    """Show capacity and use by zone and aggregate, and how many more of each flavor fit."""
    caller = lookups.on_behalf_of(backend, caller, project)
    specs = await lookups.flavor_specs(backend.store, caller, flavor)
    capacity = await scheduler.capacity(context, specs)
    if flavor:
        headroom = capacity.fleet.flavors[0]
        capacity = replace(capacity, fits=headroom.fits, runs_out=headroom.runs_out)
    return _json(capacity)


@router.post("/drain", response_model=DrainPlan | MappedDrainPlan)
async def plan_drain(body: DrainOnce, scheduler: Scheduler, context: RpcContext) -> Response:
    """Plan where each server of these hosts would go. Nothing is moved."""
    body.check()
    plan = scheduler.mapped_drain if body.maps else scheduler.drain
    return _json(await plan(context, body.hosts, body.zones, body.aggregates))


@router.post("/waves", response_model=RollingPlan)
async def plan_waves(body: Waves, scheduler: Scheduler, context: RpcContext) -> Response:
    """Plan to empty these hosts in waves, each as large as there is room for. Nothing is moved."""
    body.check()
    return _json(await scheduler.waves(context, **body.model_dump()))


@router.post("/rebalance", response_model=RebalancePlan)
async def plan_rebalance(
    body: Rebalance, backend: TheBackend, scheduler: Scheduler, context: RpcContext, caller: Admin
) -> Response:
    """Plan moves that empty hosts, even out load or make room for a flavor. Nothing is moved."""
    spec = None
    if body.goal != "make-room":
        for name in ("flavor", "image", "project", "count"):
            if getattr(body, name) is not None:
                raise InvalidRequest(f"{name} goes with make-room, not with {body.goal}.")
    elif body.flavor is None:
        raise InvalidRequest("Name the flavor to make room for.")
    else:
        caller = lookups.on_behalf_of(backend, caller, body.project)
        zone = body.zone or backend.settings.default.default_schedule_zone
        spec = await lookups.spec(backend.store, caller, body.flavor, body.image, zone, None, 1)
    options = RebalanceOptions(**body.model_dump(exclude={"flavor", "image", "project"}))
    return _json(await scheduler.rebalance(context, options, spec))


@router.get("/survival", response_model=Survival)
async def check_survival(
    scheduler: Scheduler,
    context: RpcContext,
    of: Annotated[list[DomainKind] | None, Query()] = None,
    match: AnyName = None,
) -> Response:
    """Show which losses of one host, aggregate or zone would strand servers."""
    kinds = [kind for kind in get_args(DomainKind) if not of or kind in of]
    return _json(await scheduler.survival(context, kinds, match))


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
