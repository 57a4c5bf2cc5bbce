"""Finding and listing servers. A list takes a fixed number of queries, whatever its length."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import InvalidRequest
from ...objects.messages.servers import GuestState, ServerDetails, Status
from ...providers.host import zone_of
from .. import schema
from ..inventory.aggregates import read_aggregates
from ..records import Server, Step
from ..servers.details import NO_DETAILS
from ..store import Store
from .conditions import ANY_TIME, Condition, TimeRange, as_json, contains, equal, has_member, within
from .paging import Window, paged, select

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
_MAX_REPEATS = 2  # with more, a regular expression could take seconds on one long name


@dataclass(frozen=True, slots=True)
class TagFilter:
    """Matches the servers that have all of some tags, or any of them, or else those that do not."""

    tags: Collection[str]
    any_of: bool = False
    negated: bool = False


@dataclass(frozen=True, slots=True)
class ServerFilter:
    """Which servers to list. A field that is None matches every server."""

    uuid: str | None = None
    project_id: str | None = None
    user_id: str | None = None
    host: str | None = None
    node: str | None = None
    name: str | None = None  # a whole name, or a regular expression of ^ $ . [] * and +
    image_id: str | None = None
    flavor_id: str | None = None
    statuses: Collection[str] | None = None  # of STATUSES
    reservation_id: str | None = None
    tags: Sequence[TagFilter] = ()
    deleted: bool | None = None
    updated: TimeRange = ANY_TIME

    def __post_init__(self) -> None:
        if self.name and _pattern_parts(self.name).count(".*") > 3:
            raise InvalidRequest("name may hold .* at most three times.")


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
) -> list[ListedServer]:
    """Return a page of servers, newest first."""
    servers, hosts, nodes = schema.servers, schema.hosts, schema.providers
    operations, details = schema.operations, schema.server_details
    query = (
        sa.select(
            hosts.c.name,
            nodes.c.name,
            hosts.c.aggregates,
            hosts.c.hypervisor,
            operations.c.step,
            _STATUS,
            details.c.details,
            servers,
        )
        .select_from(servers)
        .outerjoin(hosts, hosts.c.uuid == servers.c.host_uuid)
        .outerjoin(nodes, nodes.c.uuid == servers.c.node_uuid)
        .outerjoin(operations, operations.c.server_uuid == servers.c.uuid)
        .outerjoin(details, details.c.uuid == servers.c.uuid)
        .where(*await _conditions(store, wanted))
    )

    async def read(connection: AsyncConnection) -> list[ListedServer]:
        scope = equal((servers.c.project_id, wanted.project_id))
        page = await paged(connection, query, servers, window, servers.c.created_at, True, scope)
        rows = await connection.execute(page)
        aggregates = await read_aggregates(connection)
        return [
            ListedServer(
                Server(*server),
                host,
                node,
                zone_of(member_of, aggregates, default_zone) if host else None,
                step,
                status,
                described or NO_DETAILS,
                hypervisor is not None and hypervisor.is_simulated,
            )
            for host, node, member_of, hypervisor, step, status, described, *server in rows
        ]

    return await store.database.read(read)


async def get_server(store: Store, uuid: str) -> Server | None:
    """Return a server, even a deleted one, or None if there has never been one."""
    rows = await select(store, schema.servers.select().where(schema.servers.c.uuid == uuid))
    return Server(*rows[0]) if rows else None


async def servers_during(
    store: Store, project_id: str | None, start: float, end: float, window: Window
) -> list[Server]:
    """Return a page of the servers that had been launched, and not deleted, within a period."""
    servers = schema.servers.c
    is_built = servers.host_uuid.is_not(None) & (servers.status != Status.BUILD)
    scope = equal((servers.project_id, project_id))
    query = schema.servers.select().where(
        sa.func.coalesce(servers.launched_at, sa.case((is_built, servers.created_at))) <= end,
        (servers.status != Status.DELETED) | (servers.updated_at >= start),
        *scope,
    )

    async def read(connection: AsyncConnection) -> list[Server]:
        page = await paged(connection, query, schema.servers, window, scope=scope)
        return [Server(*row) for row in await connection.execute(page)]

    return await store.database.read(read)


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
    names = sa.select(servers.name).where(servers.status != Status.DELETED)
    rows = await select(store, names.order_by(servers.created_at.desc()).limit(limit))
    return [row.name for row in rows if row.name]


async def _conditions(store: Store, wanted: ServerFilter) -> list[Condition]:
    servers = schema.servers.c
    where = within(servers.updated_at, wanted.updated) + equal(
        (servers.project_id, wanted.project_id),
        (servers.user_id, wanted.user_id),
        (servers.uuid, wanted.uuid),
        (servers.reservation_id, wanted.reservation_id),
        (schema.hosts.c.name, wanted.host),
        (schema.providers.c.name, wanted.node),
    )
    if wanted.statuses is not None:
        where.append(_STATUS.in_(wanted.statuses))
    where += map(_has_tags, wanted.tags)
    if wanted.deleted is not None:
        is_deleted = servers.status == Status.DELETED
        where.append(is_deleted if wanted.deleted else ~is_deleted)
    if name := wanted.name:
        where.append(_has_name(name))
    if wanted.image_id is not None:
        where.append(has_member(servers.request_spec, "id", wanted.image_id))
    if wanted.flavor_id is not None:
        where.append(await _has_flavor(store, wanted.flavor_id))
    return where


async def _has_flavor(store: Store, flavor_id: str) -> Condition:
    """Match a flavor by its id, or by its name for a fleet file's server, which has no id."""
    spec, flavors = schema.servers.c.request_spec, schema.flavors.c
    names = await select(store, sa.select(flavors.name).where(flavors.id == flavor_id))
    without_id = ~spec.contains('"flavorid":')
    by_name = (without_id & has_member(spec, "name", row.name) for row in names)
    return sa.or_(has_member(spec, "flavorid", flavor_id), *by_name)


def _has_tags(wanted: TagFilter) -> Condition:
    listed = as_json(schema.server_details.c.details)["tags"].as_string()
    found = (contains(sa.func.coalesce(listed, ""), schema.to_json(tag)) for tag in wanted.tags)
    matches = sa.or_(*found) if wanted.any_of else sa.and_(*found)
    return ~matches if wanted.negated else matches


def _has_name(pattern: str) -> Condition:
    name = schema.servers.c.name
    matches = sa.or_(name == pattern, name.ilike(_like(pattern), escape="/"))
    regex = _portable_regex(pattern)
    return matches | name.regexp_match(regex) if regex else matches


def _portable_regex(pattern: str) -> str | None:
    """Return a pattern that LIKE cannot express, if every database reads it alike and quickly."""
    atom = r"\[\^?(?:a-z|A-Z|a-f|0-9|[A-Za-z0-9_])+\]|\\[^\w\s]|[\w .:@-]"
    if not re.fullmatch(rf"\^?(?:(?:{atom})[*+]?)+\$?", pattern, re.ASCII):
        return None
    unescaped = re.sub(r"\\.", "x", pattern)
    needs_regex = re.search(r"[+\[]|[^.]\*", unescaped)
    repeats = unescaped.count("*") + unescaped.count("+")
    return f"(?i){pattern}" if needs_regex and repeats <= _MAX_REPEATS else None


def _like(pattern: str) -> str:
    """Translate to LIKE the part of a regular expression that every database matches quickly."""
    wildcards = {".*": "%", ".": "_"}
    start, end = "" if pattern.startswith("^") else "%", "" if pattern.endswith("$") else "%"
    parts = _pattern_parts(pattern)
    literal = (wildcards.get(part) or re.sub(r"[%_/]", r"/\g<0>", part[-1]) for part in parts)
    return start + "".join(literal) + end


def _pattern_parts(pattern: str) -> list[str]:
    """Split a regular expression, less its anchors, into escapes, wildcards and characters."""
    return re.findall(r"\\.|\.\*|.", pattern.removeprefix("^").removesuffix("$"), re.DOTALL)
