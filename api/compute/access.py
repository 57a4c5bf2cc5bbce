"""Which servers a caller may see, and how much of their hosts."""

import re

from fastapi import Request

from ...objects.errors import NotFound
from ...objects.messages.servers import Status
from ...store import Store, schema
from ...store.queries import paging
from ...store.records import Server
from ..common.auth import Caller
from ..identity.tokens import Tokens

# A fault names hosts only from one of these phrases on.
_HOST_NAMES = re.compile(r" (Nearest miss:|Tried|The scheduler chose) .*", re.DOTALL)


async def visible_server(
    store: Store, caller: Caller, uuid: str, *, even_deleted: bool = False
) -> Server:
    """Another project's server is as absent as a deleted one."""
    query = schema.servers.select().where(schema.servers.c.uuid == uuid)
    for row in await paging.select(store, query):
        if caller.may_see(row.project_id) and (even_deleted or row.status is not Status.DELETED):
            return Server(*row)
    raise no_such_server(uuid)


def no_such_server(uuid: str) -> NotFound:
    return NotFound(f"There is no server {uuid[:255]}.")


def visible_fault(caller: Caller, fault: str) -> str:
    return fault if caller.is_admin else _HOST_NAMES.sub("", fault)


def host_id(request: Request, server: Server, host: str | None) -> str:
    """Tell a project's hosts apart. A plain hash would give away any name that can be guessed."""
    tokens: Tokens = request.app.state.tokens
    return tokens.disguise(f"{server.project_id}/{host}") if host else ""
