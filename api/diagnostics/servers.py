"""The route that finds servers. It reads the store, and needs no scheduler."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Query

from ...objects.errors import InvalidRequest
from ...objects.messages.diagnostics import ServerName
from ...store.queries.search import servers_matching, servers_on
from ..common.backend import TheBackend

router = APIRouter()

MAX_SERVERS = 1000


@dataclass(frozen=True)
class FoundServers:
    """Some servers, and whether the limit left others out."""

    servers: Sequence[ServerName]
    more: bool


@router.get("/servers")
async def find_servers(
    backend: TheBackend,
    search: Annotated[str | None, Query(min_length=1, max_length=255)] = None,
    root: UUID | None = None,
    limit: Annotated[int, Query(ge=1, le=MAX_SERVERS)] = MAX_SERVERS,
) -> FoundServers:
    """List servers by part of a name or the start of a UUID, or those on a root provider's tree."""
    if search and not root:
        found = await servers_matching(backend.store, search, limit + 1)
    elif root and not search:
        found = await servers_on(backend.store, str(root), limit + 1)
    else:
        raise InvalidRequest("Give either search or root.")
    return FoundServers(found[:limit], len(found) > limit)
