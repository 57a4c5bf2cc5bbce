"""Which servers a caller may see, and how much of their hosts."""

import re

from fastapi import Request

from ...objects.errors import NotFound
from ...objects.messages.servers import Status
from ...store import Store
from ...store.queries.servers import get_server
from ...store.records import Server
from ..common.auth import Caller
from ..identity.tokens import Tokens

# In a fault's message, the names of hosts appear only after one of these phrases.
_HOST_NAMES = re.compile(r" (Nearest miss:|Tried|The scheduler chose) .*", re.DOTALL)


async def visible_server(
    store: Store, caller: Caller, uuid: str, *, even_deleted: bool = False
) -> Server:
    """Return a server, or raise NotFound if it is deleted or belongs to another project."""
    server = await get_server(store, uuid)
    if server is None or not caller.may_see(server.project_id):
        raise no_such_server(uuid)
    if server.status is Status.DELETED and not even_deleted:
        raise no_such_server(uuid)
    return server


def no_such_server(uuid: str) -> NotFound:
    return NotFound(f"There is no server {uuid[:255]}.")


def visible_fault(caller: Caller, fault: str) -> str:
    """Return a fault's message, without the names of hosts unless the caller is an admin."""
    return fault if caller.is_admin else _HOST_NAMES.sub("", fault)


def host_id(request: Request, server: Server, host: str | None) -> str:
    """Return a ``hostId``, by which a project can tell its hosts apart without their names.

    The hash is keyed, as a plain one would give away any name that can be guessed.
    """
    tokens: Tokens = request.app.state.tokens
    return tokens.keyed_hash(f"{server.project_id}/{host}") if host else ""
