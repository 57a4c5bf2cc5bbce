"""The query parameters that choose which servers are listed."""

from typing import Annotated

from fastapi import Depends, Query, Request

from ...objects.errors import InvalidRequest
from ...objects.messages.servers import Status
from ...store.queries.servers import STATUSES, ServerFilter, TagFilter
from ..common.auth import AnyUser
from ..common.microversions import Microversion
from .history import ChangedWhen
from .versions import check_fields, since

_SPANS = dict.fromkeys(("tags", "tags-any", "not-tags", "not-tags-any"), since(26))
# Nova has these statuses too, so to ask for one is no mistake.
_NEVER_REACHED = frozenset({"PASSWORD", "RESCUE", "SHELVED", "SOFT_DELETED", "UNKNOWN"})
_MAX_TAGS_LENGTH = 1000


async def _tag_filters(
    request: Request,
    version: Microversion,
    every: Annotated[str, Query(alias="tags", max_length=_MAX_TAGS_LENGTH)] = "",
    some: Annotated[str, Query(alias="tags-any", max_length=_MAX_TAGS_LENGTH)] = "",
    not_every: Annotated[str, Query(alias="not-tags", max_length=_MAX_TAGS_LENGTH)] = "",
    none: Annotated[str, Query(alias="not-tags-any", max_length=_MAX_TAGS_LENGTH)] = "",
) -> list[TagFilter]:
    check_fields(version, _SPANS, request.query_params)
    asked = (every, False, False), (some, True, False), (not_every, False, True), (none, True, True)
    return [TagFilter(text.split(","), *how) for text, *how in asked if text]


async def _server_filter(
    caller: AnyUser,
    version: Microversion,
    changed: ChangedWhen,
    tags: Annotated[list[TagFilter], Depends(_tag_filters)],
    name: Annotated[str | None, Query(max_length=300)] = None,
    status: Annotated[list[str] | None, Query()] = None,
    uuid: str | None = None,
    reservation_id: str | None = None,
    flavor: str | None = None,
    image: str | None = None,
    host: str | None = None,
    node: str | None = None,
    user_id: str | None = None,
    project_id: str | None = None,
    tenant_id: str | None = None,
    all_tenants: bool | Annotated[str, Query(max_length=0)] = False,
    deleted: bool = False,
) -> ServerFilter:
    # As in Nova, a project that is named counts only together with all_tenants.
    project = caller.project_id if all_tenants is False else project_id or tenant_id or None
    if project != caller.project_id:
        caller.must_be_admin("list other projects' servers")
    if host is not None or node is not None:
        caller.must_be_admin("list servers by host")
    statuses = {word.upper() for word in status or ()}
    if statuses and statuses.isdisjoint(STATUSES | _NEVER_REACHED) and version >= (2, 38):
        raise InvalidRequest(f"status must be one of {', '.join(sorted(STATUSES))}.")
    # Deleted servers are left out, unless their status or a range of times is asked for.
    may_be_deleted = changed.is_bounded or Status.DELETED in statuses
    return ServerFilter(
        uuid=uuid,
        project_id=project,
        user_id=user_id,
        host=host,
        node=node,
        name=name,
        image_id=image,
        flavor_id=flavor,
        statuses=statuses & STATUSES if statuses else None,
        reservation_id=reservation_id,
        tags=tags,
        deleted=None if may_be_deleted and not deleted else deleted,
        updated=changed,
    )


WantedServers = Annotated[ServerFilter, Depends(_server_filter)]
