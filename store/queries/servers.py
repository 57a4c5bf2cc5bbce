"""Finding and listing servers."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.messages.servers import GuestState, ServerDetails, Status
from ...objects.primitives import field_keys
from ...providers.host import AggregateInfo, zone_of
from .. import schema
from ..inventory.aggregates import read_aggregates
from ..records import Server, Step
from ..servers.details import NO_DETAILS
from ..store import Store
from .attributes import Check
from .conditions import ANY_TIME, IS_LIVE, Condition, TimeRange, as_json, equal, unindexed, within
from .listing import Listing, Page, changed_within, read_page
from .paging import Window, select

# The statuses that are shown, but not stored: during these steps, and in these states.
_DURING = {Step.REBOOT: "REBOOT", Step.HARD_REBOOT: "HARD_REBOOT", Step.REBUILD: "REBUILD"}
_AT_REST = {
    GuestState.STOPPED: "SHUTOFF",
    GuestState.PAUSED: "PAUSED",
    GuestState.SUSPENDED: "SUSPENDED",
    GuestState.SHELVED: "SHELVED_OFFLOADED",
}
STATUSES = frozenset({*map(str, Status), *_DURING.values(), *_AT_REST.values()})
_STATUS = sa.case(
    *((schema.operations.c.step == step, shown) for step, shown in _DURING.items()),
    *(
        ((schema.servers.c.status == Status.ACTIVE) & (schema.servers.c.state == state), shown)
        for state, shown in _AT_REST.items()
    ),
    else_=sa.type_coerce(schema.servers.c.status, sa.String),
)

_server, _host, _node = schema.servers.c, schema.hosts.c, schema.providers.c
_details = schema.server_details.c.details
_spec = as_json(_server.request_spec)
# The primary key finds the servers that ``changed_within`` names.
_BY_AGE = ("ix_servers_status_created_at_uuid", "PRIMARY")
_BY_PROJECT = ("ix_servers_status_project_id_created_at_uuid", "PRIMARY")
_ROWS = (
    sa.select(
        _host.name,
        _node.name,
        _host.aggregates,
        _host.hypervisor,
        schema.operations.c.step,
        _STATUS,
        _details,
        schema.servers,
    )
    .select_from(schema.servers)
    .outerjoin(schema.hosts, _host.uuid == _server.host_uuid)
    .outerjoin(schema.providers, _node.uuid == _server.node_uuid)
    .outerjoin(schema.operations, schema.operations.c.server_uuid == _server.uuid)
    .outerjoin(schema.server_details, schema.server_details.c.uuid == _server.uuid)
)
# What a list's checks and sorts may read. The details come as text, and the tags as JSON.
_COLUMNS: dict[str, sa.ColumnElement[Any]] = {
    **{column.name: column for column in _server},
    **{each.name: as_json(_details)[each.name].as_string() for each in fields(ServerDetails)},
    "host": _host.name,
    "node": _node.name,
    "aggregates": _host.aggregates,
    "hypervisor": _host.hypervisor,
    "step": schema.operations.c.step,
    "image_id": _spec[field_keys("image", "id")].as_string(),
    "zone_without_host": sa.case(
        (_host.uuid.is_(None), _spec[field_keys("availability_zone")].as_string())
    ),
}


@dataclass(frozen=True, slots=True)
class ServerFilter:
    """Which servers to list. A field that is None matches every server."""

    uuid: str | None = None
    project_id: str | None = None
    user_id: str | None = None
    host: str | None = None  # in upper or lower case
    name_contains: str | None = None  # in upper or lower case
    image_id: str | None = None
    flavor_id: str | None = None
    statuses: Collection[str] | None = None  # of STATUSES
    deleted: bool | None = None
    updated: TimeRange = ANY_TIME
    checks: Sequence[Check] = ()


@dataclass(frozen=True, slots=True)
class ListedServer:
    """A server, the names of where it runs, and the step that its operation has reached."""

    server: Server
    host: str | None
    node: str | None
    zone: str | None
    step: Step | None
    status: str  # one of STATUSES
    details: ServerDetails
    is_simulated: bool


async def list_servers(
    store: Store, wanted: ServerFilter, window: Window, default_zone: str
) -> Page[ListedServer]:
    """Return a page of servers, newest first."""
    where, parts = await _conditions(store, wanted), _by_status(wanted)
    if (wanted.host is not None and not wanted.deleted) or wanted.uuid is not None:
        # A server's key, or the index of hosts, finds fewer rows than that of statuses would.
        where += [unindexed(sa.and_(sa.or_(*parts), *within(_server.updated_at, wanted.updated)))]
        parts = []
    else:
        parts = await _changed(store, wanted.updated, parts)
    listing = Listing(
        _ROWS,
        _server.uuid,
        [_server.created_at],
        descending=True,
        scope=equal((_server.project_id, wanted.project_id)),
        where=where,
        parts=parts,
        indexes=(_BY_AGE if wanted.project_id is None else _BY_PROJECT) if parts else (),
        columns=_COLUMNS,
        checks=wanted.checks,
        large=(_server.request_spec, _server.fault, _details),
    )
    aggregates = await store.database.read(read_aggregates)
    return await read_page(store, listing, window, partial(_listed, aggregates, default_zone))


async def live_server(store: Store, uuid: str, default_zone: str) -> ListedServer | None:
    """Return a server as a list has it, or None if there is none or it is deleted."""
    query = _ROWS.where(_server.uuid == uuid, _server.status != Status.DELETED)

    async def read(connection: AsyncConnection) -> ListedServer | None:
        row = (await connection.execute(query)).first()
        return _listed(await read_aggregates(connection), default_zone, *row) if row else None

    return await store.database.read(read)


async def get_server(store: Store, uuid: str) -> Server | None:
    """Return a server, even a deleted one, or None if there has never been one."""
    rows = await select(store, schema.servers.select().where(schema.servers.c.uuid == uuid))
    return Server(*rows[0]) if rows else None


async def servers_during(
    store: Store, project_id: str | None, start: float, end: float, window: Window
) -> Page[Server]:
    """Return a page of the servers that were launched, and not deleted, in a period, by project."""
    is_built = _server.host_uuid.is_not(None) & (_server.status != Status.BUILD)
    launched_at = sa.func.coalesce(_server.launched_at, sa.case((is_built, _server.created_at)))
    deleted = [_server.status == Status.DELETED]
    since = TimeRange(since=math.nextafter(start, math.inf))
    listing = Listing(
        schema.servers.select(),
        _server.uuid,
        [_server.created_at] if project_id else [_server.project_id, _server.created_at],
        scope=equal((_server.project_id, project_id)),
        where=[unindexed(launched_at < end)],
        parts=[*_by_status(ServerFilter(deleted=False)), *await _changed(store, since, deleted)],
        indexes=_BY_PROJECT,
        large=[_server.request_spec],
    )
    return await read_page(store, listing, window, Server)


async def projects_of(store: Store, uuids: Collection[str]) -> dict[str, str]:
    """Return the project id of each of these servers that exists, by the server's UUID."""
    servers = schema.servers.c
    query = sa.select(servers.uuid, servers.project_id).where(servers.uuid.in_(uuids))
    return {row.uuid: row.project_id for row in await select(store, query)}


async def servers_named(store: Store, name: str, limit: int) -> list[Server]:
    """Return the servers with exactly this name, newest first, and the deleted ones last."""
    servers = schema.servers.c
    named = schema.servers.select().where(servers.name == name)
    ordered = named.order_by(servers.status == Status.DELETED, servers.created_at.desc())
    return [Server(*row) for row in await select(store, ordered.limit(limit))]


async def newest_server_names(store: Store, limit: int) -> list[str]:
    """Return the names of the newest servers that are not deleted."""
    servers = schema.servers.c
    names = sa.select(servers.name).where(IS_LIVE)
    rows = await select(store, names.order_by(servers.created_at.desc()).limit(limit))
    return [row.name for row in rows if row.name]


def _listed(aggregates: Mapping[str, AggregateInfo], default_zone: str, *row: Any) -> ListedServer:
    host, node, member_of, hypervisor, step, status, details, *server = row
    return ListedServer(
        Server(*server),
        host,
        node,
        zone_of(member_of, aggregates, default_zone) if host else None,
        step,
        status,
        details or NO_DETAILS,
        hypervisor is not None and hypervisor.is_simulated,
    )


async def _changed(
    store: Store, times: TimeRange, parts: Sequence[Condition]
) -> Sequence[Condition]:
    return await changed_within(store, _server.uuid, _server.updated_at, times, parts)


def _by_status(wanted: ServerFilter) -> Sequence[Condition]:
    """Split the wanted servers by stored status, as the indexes have each status in order.

    The statuses that last only as long as an operation are read together, and sorted.
    """
    stored = {each for each in Status if wanted.deleted in (None, each is Status.DELETED)}
    if wanted.statuses is not None and set(wanted.statuses).isdisjoint(_DURING.values()):
        at_rest = not set(wanted.statuses).isdisjoint(_AT_REST.values())
        stored &= {*wanted.statuses, *([Status.ACTIVE] if at_rest else [])}
    common = stored & {Status.ACTIVE, Status.ERROR, Status.DELETED}
    rare = [_server.status.in_(sorted(stored - common))] if stored != common or not stored else []
    return [*(_server.status == status for status in sorted(common)), *rare]


async def _conditions(store: Store, wanted: ServerFilter) -> list[Condition]:
    where = equal(
        (_server.user_id, wanted.user_id),
        (_server.uuid, wanted.uuid and wanted.uuid.lower()),
        (_COLUMNS["image_id"], wanted.image_id),
    )
    if wanted.statuses is not None:
        where.append(unindexed(_STATUS.in_(wanted.statuses)))
    if wanted.name_contains is not None:
        where.append(_server.name.icontains(wanted.name_contains, autoescape=True))
    if wanted.host is not None:
        named = (_host.name == wanted.host) | (sa.func.lower(_host.name) == wanted.host.lower())
        hosts = await select(store, sa.select(_host.uuid).where(named))
        where.append(_server.host_uuid.in_([host.uuid for host in hosts]))
    if wanted.flavor_id is not None:
        where.append(_has_flavor(wanted.flavor_id))
    return where


def _has_flavor(flavor_id: str) -> Condition:
    """Match a flavor by its id, or by its name for a fleet file's server, which has no id."""
    own_id, own_name = (_spec[field_keys("flavor", n)].as_string() for n in ("flavorid", "name"))
    name = sa.select(schema.flavors.c.name).where(schema.flavors.c.id == flavor_id)
    return sa.or_(own_id == flavor_id, own_id.is_(None) & (own_name == name.scalar_subquery()))
