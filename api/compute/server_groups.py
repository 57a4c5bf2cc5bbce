"""``os-server-groups``. A server is a member of its group for as long as it holds a claim."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from fastapi import APIRouter
from pydantic import Field

from ...objects.errors import InvalidRequest
from ...objects.primitives import Json
from ...providers.provider import MAX_AMOUNT
from ...providers.server_group import ANTI_AFFINITY
from ...store import Store
from ...store.catalog.items import GROUPS, Get, GroupRecord
from ...store.catalog.server_groups import delete_group
from ...store.queries import catalog
from ...store.servers.quotas import AddGroup
from ..common.auth import AnyUser, Caller
from ..common.backend import TheBackend
from ..common.bodies import Body, Name
from ..common.microversions import Microversion, Version
from ..common.paging import Count, Paging
from .fields import Positive
from .versions import as_of, before, check_fields, since

router = APIRouter(prefix="/os-server-groups")

_SPANS = {
    **dict.fromkeys(("policies", "metadata"), before(64)),
    **dict.fromkeys(("policy", "rules"), since(64)),
    **dict.fromkeys(("project_id", "user_id"), since(13)),
    **dict.fromkeys(("soft-affinity", "soft-anti-affinity"), since(15)),
}

Policy = Literal["affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity"]


class GroupRules(Body):
    """The rules of an anti-affinity group."""

    max_server_per_host: Positive | None = None


class NewGroup(Body):
    """The fields of a new server group."""

    name: Name
    policy: Policy | None = None
    policies: list[Policy] = Field(default=[], max_length=1)
    rules: GroupRules = GroupRules()


class CreateGroup(Body):
    """The body of a request to create a server group."""

    server_group: NewGroup


async def visible_group(store: Store, caller: Caller, group_id: str) -> GroupRecord:
    """Return a server group, or raise NotFound if it belongs to another project."""
    group = await store.read(Get(GROUPS, group_id))
    if not caller.may_see(group.project_id):
        raise GROUPS.missing(group_id)
    return group


@router.get("")
async def list_server_groups(
    caller: AnyUser,
    backend: TheBackend,
    version: Microversion,
    pager: Paging,
    all_projects: str | None = None,
    offset: Count = 0,
) -> Json:
    # As in Nova, the value of all_projects does not count, and only here is a limit of 0 no limit.
    project_id = None if all_projects is not None and caller.is_admin else caller.project_id
    limit = pager.window.limit or backend.settings.kilonova_api.max_limit
    window = replace(pager.window, limit=limit, offset=min(offset, MAX_AMOUNT))
    found = await catalog.list_groups(backend.store, project_id, window)
    shown = await _show(backend.store, version, found.items)
    return pager.page("server_groups", shown, found.next_marker)


@router.post("")
async def create_server_group(
    body: CreateGroup, caller: AnyUser, backend: TheBackend, version: Microversion
) -> Json:
    new, max_per_host = body.server_group, body.server_group.rules.max_server_per_host
    policy = new.policy or next(iter(new.policies), None)
    check_fields(version, _SPANS, {*new.model_fields_set, policy or ""})
    if policy is None:
        raise InvalidRequest("A server group needs a policy.")
    if max_per_host and policy != ANTI_AFFINITY:
        raise InvalidRequest("Only the anti-affinity policy takes max_server_per_host.")
    group = GroupRecord(
        str(uuid.uuid4()), new.name, caller.project_id, caller.user_id, policy, max_per_host
    )
    await backend.store.write(AddGroup(group))
    return {"server_group": (await _show(backend.store, version, [group]))[0]}


@router.get("/{group_id}")
async def show_server_group(
    group_id: str, caller: AnyUser, backend: TheBackend, version: Microversion
) -> Json:
    group = await visible_group(backend.store, caller, group_id)
    return {"server_group": (await _show(backend.store, version, [group]))[0]}


@router.delete("/{group_id}", status_code=204)
async def delete_server_group(group_id: str, caller: AnyUser, backend: TheBackend) -> None:
    await visible_group(backend.store, caller, group_id)
    await delete_group(backend.store, group_id)


async def _show(store: Store, version: Version, groups: Sequence[GroupRecord]) -> list[Json]:
    members = await catalog.group_members(store, [group.id for group in groups])
    return [as_of(version, _SPANS, _fields(group, members[group.id])) for group in groups]


def _fields(group: GroupRecord, members: list[str]) -> Json:
    max_per_host = group.max_server_per_host
    return {
        "id": group.id,
        "name": group.name,
        "policy": group.policy,
        "policies": [group.policy],
        "rules": {"max_server_per_host": max_per_host} if max_per_host else {},
        "members": members,
        "metadata": {},
        "project_id": group.project_id,
        "user_id": group.user_id,
    }
