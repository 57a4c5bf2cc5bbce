"""Quotas: each project's limits, and the checks that a change makes in its own transaction.

A project's use is summed from its servers whenever a limit needs it. No total is stored, so none
can drift, even while an older conductor builds and deletes.
"""

import functools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import orjson
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import OverQuota
from ...objects.messages.servers import Status
from ...objects.primitives import field_keys, fields_of
from .. import schema
from ..catalog.items import GROUPS, Add, GroupRecord
from ..engine.unit_of_work import Prefetch, TableSpec, UnitOfWork
from ..queries.conditions import IS_LIVE, as_json
from ..records import Migration, Server

UNLIMITED = -1
MAX_PROJECT_ID_LENGTH = 240  # a row's key is a prefix and the project's id
_MEMBERS = "server_group_members"
_OF_SERVERS = frozenset({"instances", "cores", "ram", _MEMBERS})


@dataclass(frozen=True, slots=True)
class _QuotaRecord:
    id: str
    limits: Mapping[str, int]


_QUOTAS = TableSpec(schema.quotas, _QuotaRecord)


def declare_limits(prefetch: Prefetch, project_id: str | None) -> None:
    """Ask for a project's limits, and for the defaults."""
    prefetch.rows(_QUOTAS, "id", [_key(None), _key(project_id)])


def declare_use(prefetch: Prefetch, project_id: str) -> None:
    """Ask for a project's limits and, if one is about servers, for what its servers use."""
    declare_limits(prefetch, project_id)
    prefetch.followups.add(_SumUse(project_id))


def declare_use_by_owner(prefetch: Prefetch, server_uuid: str) -> None:
    """Ask for what ``declare_use`` does, for the project of a server that is being fetched."""
    prefetch.followups.add(_SumOwnersUse(server_uuid))


def check_count(unit: UnitOfWork, project_id: str, resource: str, count: int) -> None:
    """Raise ``OverQuota`` if a count is past its limit."""
    if count > (limit := _limits(unit, project_id).get(resource, count)):
        raise OverQuota(f"Quota exceeded for {resource}: the limit is {limit}, not {count}.")


def servers_allowed(unit: UnitOfWork, server: Server, least: int, most: int) -> int:
    """Return how many servers like this one may be built, or raise if it is below ``least``."""
    if not _is_limited(unit, server.project_id):
        return most
    return _times_allowed(unit, server.project_id, _size(server.request_spec), least, most)


def check_resize(unit: UnitOfWork, server: Server, new_flavor: str) -> None:
    """Raise ``OverQuota`` unless the project has room for what a server would grow by."""
    if _is_limited(unit, server.project_id):
        growth = _flavor_size(orjson.loads(new_flavor)) - _size(server.request_spec)
        _times_allowed(unit, server.project_id, growth, 1, 1)


@dataclass(frozen=True, slots=True)
class ReadQuotas:
    """Return the limits that are set for a project, or the defaults, and what the project uses."""

    project_id: str | None
    with_use: bool = False

    def declare(self, prefetch: Prefetch) -> None:
        declare_limits(prefetch, self.project_id)
        if self.with_use and self.project_id:
            prefetch.followups.add(_SumUse(self.project_id, always=True))
            prefetch.rows(GROUPS, "project_id", [self.project_id])

    def apply(self, unit: UnitOfWork) -> tuple[dict[str, int], Counter[str]]:
        used: Counter[str] = Counter()
        if self.with_use and self.project_id:
            used = _use(unit, self.project_id)
            used["server_groups"] = len(unit.row_set(GROUPS).where("project_id", self.project_id))
        return _limits(unit, self.project_id), used


@dataclass(frozen=True, slots=True)
class SetQuotas:
    """Change some limits of a project, or of the defaults. ``limits`` of None removes them all."""

    project_id: str | None
    limits: Mapping[str, int] | None

    def declare(self, prefetch: Prefetch) -> None:
        declare_limits(prefetch, self.project_id)

    def apply(self, unit: UnitOfWork) -> None:
        rows, key = unit.row_set(_QUOTAS), _key(self.project_id)
        if self.limits is None:
            rows.delete(key)
        else:
            stored = rows.get(key)
            rows.put(_QuotaRecord(key, {**(stored.limits if stored else {}), **self.limits}))


@dataclass(frozen=True, slots=True)
class AddGroup:
    """Add a server group, if its project may have another."""

    group: GroupRecord

    def declare(self, prefetch: Prefetch) -> None:
        declare_limits(prefetch, self.group.project_id)
        prefetch.rows(GROUPS, "project_id", [self.group.project_id])

    def apply(self, unit: UnitOfWork) -> None:
        project_id = Add(GROUPS, self.group).apply(unit).project_id
        count = len(unit.row_set(GROUPS).where("project_id", project_id))
        check_count(unit, project_id, "server_groups", count)


def _key(project_id: str | None) -> str:
    return "default" if project_id is None else f"project/{project_id}"


def _limits(unit: UnitOfWork, project_id: str | None) -> dict[str, int]:
    """Return the limits as the transaction found them, since they decided what was fetched."""
    limits = dict(unit.configured_quotas)
    for key in (_key(None), _key(project_id)):
        if record := unit.row_set(_QUOTAS).stored(key):
            limits |= record.limits
    return {resource: limit for resource, limit in limits.items() if limit != UNLIMITED}


def _is_limited(unit: UnitOfWork, project_id: str) -> bool:
    return not _OF_SERVERS.isdisjoint(_limits(unit, project_id))


def _times_allowed(
    unit: UnitOfWork, project_id: str, size: Counter[str], least: int, most: int
) -> int:
    limits, used, problems = _limits(unit, project_id), _use(unit, project_id), []
    for key, amount in size.items():
        resource = key.partition("/")[0]
        if amount and resource in limits:
            fits = (limits[resource] - used[key]) // amount
            most = min(most, fits)
            if fits < least:
                problems.append(
                    f"Quota exceeded for {resource}: {amount * least} more is asked for, and "
                    f"{used[key]} of {limits[resource]} is used."
                )
    if problems:
        raise OverQuota(" ".join(problems))
    return most


def _use(unit: UnitOfWork, project_id: str) -> Counter[str]:
    """Return what a project's servers use, with the edits that this transaction has made."""
    used = Counter[str](unit.sums[_key(project_id)])
    for server in unit.servers.where("project_id", project_id):
        now, before = unit.operations.get(server.uuid), unit.operations.stored(server.uuid)
        used.update(_charge(server, unit.migrations.get(now.uuid) if now else None))
        if stored := unit.servers.stored(server.uuid):
            used.subtract(_charge(stored, unit.migrations.stored(before.uuid) if before else None))
    return used


def _charge(server: Server, move: Migration | None) -> Counter[str]:
    """Return what a server counts as. During a resize, that is the larger of its two flavors."""
    if server.status is Status.DELETED:
        return Counter()
    size = _size(server.request_spec)
    return size | _either_size(move.old_flavor, move.new_flavor) if move else size


def _either_size(*flavors: str) -> Counter[str]:
    old, new = (_flavor_size(orjson.loads(flavor)) for flavor in flavors)
    return old | new


@functools.lru_cache(maxsize=1024)  # each change of a batch counts the servers of those before it
def _size(request_spec: str) -> Counter[str]:
    spec = fields_of(orjson.loads(request_spec))
    size = _flavor_size(spec["flavor"]) + Counter(instances=1)
    if group := fields_of(spec.get("instance_group")).get("uuid"):
        size[f"{_MEMBERS}/{group}"] = 1
    return size


def _flavor_size(flavor: Mapping[str, object]) -> Counter[str]:
    fields = fields_of(flavor)
    return Counter(cores=fields["vcpus"], ram=fields["memory_mb"])


@dataclass(frozen=True, slots=True)
class _SumUse:
    """Has the database sum what a project's servers use."""

    project_id: str
    always: bool = False

    async def __call__(self, unit: UnitOfWork, connection: AsyncConnection) -> None:
        key = _key(self.project_id)
        if key not in unit.sums and (self.always or _is_limited(unit, self.project_id)):
            unit.sums[key] = await self._at_rest(connection) + await self._resizing(connection)

    async def _at_rest(self, connection: AsyncConnection) -> Counter[str]:
        servers = schema.servers.c
        spec = as_json(servers.request_spec)
        sizes = sa.select(
            spec[field_keys("instance_group", "uuid")].as_string().label("group_uuid"),
            spec[field_keys("flavor", "vcpus")].as_integer().label("cores"),
            spec[field_keys("flavor", "memory_mb")].as_integer().label("ram"),
        ).where(servers.project_id == self.project_id, IS_LIVE)
        size = sizes.subquery().c
        sums = sa.func.count(), sa.func.sum(size.cores), sa.func.sum(size.ram)
        used: Counter[str] = Counter()
        query = sa.select(size.group_uuid, *sums).group_by(size.group_uuid)
        for group, count, cores, ram in await connection.execute(query):
            used.update(instances=count, cores=int(cores), ram=int(ram))
            used[f"{_MEMBERS}/{group}"] = count
        return used

    async def _resizing(self, connection: AsyncConnection) -> Counter[str]:
        """Return how much more than its present flavor each moving server may end up with."""
        servers, moves, operations = schema.servers.c, schema.migrations.c, schema.operations.c
        query = sa.select(servers.request_spec, moves.old_flavor, moves.new_flavor).where(
            servers.project_id == self.project_id,
            IS_LIVE,
            operations.server_uuid == servers.uuid,
            moves.uuid == operations.uuid,
        )
        rows = await connection.execute(query)
        return sum((_either_size(old, new) - _size(spec) for spec, old, new in rows), Counter())


@dataclass(frozen=True, slots=True)
class _SumOwnersUse:
    server_uuid: str

    async def __call__(self, unit: UnitOfWork, connection: AsyncConnection) -> None:
        if server := unit.servers.get(self.server_uuid):
            keys = [_key(None), _key(server.project_id)]
            await unit.row_set(_QUOTAS).fetch(connection, "id", keys)
            await _SumUse(server.project_id)(unit, connection)
