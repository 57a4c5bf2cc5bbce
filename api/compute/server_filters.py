"""The query parameters that choose which servers are listed."""

from typing import Annotated

from fastapi import Depends, Query

from ...objects.messages.servers import Status
from ...store.queries.servers import ServerFilter
from ..common.auth import AnyUser
from .history import ChangedWhen


async def _server_filter(
    caller: AnyUser,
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
) -> ServerFilter:
    everyone = all_tenants is not False
    project = project_id or tenant_id or (None if everyone else caller.project_id)
    if project != caller.project_id:
        caller.must_be_admin("list other projects' servers")
    if host is not None or node is not None:
        caller.must_be_admin("list servers by host")
    statuses = {word.upper() for word in status or ()}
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
        statuses=[each for each in Status if each in statuses] if statuses else None,
        deleted=None if may_be_deleted and not deleted else deleted,
        updated=changed,
    )


WantedServers = Annotated[ServerFilter, Depends(_server_filter)]
