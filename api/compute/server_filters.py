"""The query parameters that choose which servers are listed."""

import re
from typing import Annotated

import sqlalchemy as sa
from fastapi import Depends, Query

from ...objects.errors import InvalidRequest
from ...objects.messages.servers import Status
from ...store import schema
from ...store.queries.paging import Condition, has_member, select
from ...store.schema import flavors
from ..common.auth import AnyUser
from ..common.backend import Backend, TheBackend
from .history import ChangedWhen


async def _conditions(
    caller: AnyUser,
    backend: TheBackend,
    changed: ChangedWhen,
    name: Annotated[str | None, Query(max_length=300)] = None,
    status: Annotated[list[str] | None, Query()] = None,
    uuid: str | None = None,
    flavor: str | None = None,
    image: str | None = None,
    host: str | None = None,
    node: str | None = None,
    user_id: str | None = None,
    project_id: str | None = None,
    tenant_id: str | None = None,
    all_tenants: bool | Annotated[str, Query(max_length=0)] = False,
    deleted: bool = False,
) -> list[Condition]:
    servers, everyone = schema.servers.c, all_tenants is not False
    project = project_id or tenant_id or (None if everyone else caller.project_id)
    if project != caller.project_id:
        caller.must_be_admin("list other projects' servers")
    if host is not None or node is not None:
        caller.must_be_admin("list servers by host")
    equal = (
        (servers.project_id, project),
        (servers.user_id, user_id),
        (servers.uuid, uuid),
        (schema.hosts.c.name, host),
        (schema.providers.c.name, node),
    )
    changes = changed.conditions(servers.updated_at)
    where = changes + [column == value for column, value in equal if value is not None]
    statuses = {word.upper() for word in status or ()}
    if statuses:
        where.append(servers.status.in_([each for each in Status if each in statuses]))
    if deleted:
        where.append(servers.status == Status.DELETED)
    elif not (changes or Status.DELETED in statuses):
        where.append(servers.status != Status.DELETED)
    if name:
        where.append(sa.or_(servers.name == name, servers.name.ilike(_like(name), escape="/")))
    if image is not None:
        where.append(has_member(servers.request_spec, "id", image))
    if flavor is not None:
        where.append(await _has_flavor(backend, flavor))
    return where


ServerFilters = Annotated[list[Condition], Depends(_conditions)]


async def _has_flavor(backend: Backend, flavor_id: str) -> Condition:
    """A fleet file's server knows its flavor only by name."""
    spec = schema.servers.c.request_spec
    names = await select(backend.store, sa.select(flavors.c.name).where(flavors.c.id == flavor_id))
    without_id = ~spec.contains('"flavorid":')
    by_name = (without_id & has_member(spec, "name", row.name) for row in names)
    return sa.or_(has_member(spec, "flavorid", flavor_id), *by_name)


def _like(pattern: str) -> str:
    """Translate the part of a regular expression that every database can match quickly."""
    wildcards = {".*": "%", ".": "_"}
    start, end = "" if pattern.startswith("^") else "%", "" if pattern.endswith("$") else "%"
    parts = re.findall(r"\\.|\.\*|.", pattern.removeprefix("^").removesuffix("$"), re.DOTALL)
    literal = (wildcards.get(part) or re.sub(r"[%_/]", r"/\g<0>", part[-1]) for part in parts)
    if parts.count(".*") > 3:
        raise InvalidRequest("name may hold .* at most three times.")
    return start + "".join(literal) + end
