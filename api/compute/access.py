"""Which servers a caller may see and change, and how much of their hosts."""

import re
from typing import Annotated

from fastapi import Depends, Request

from ...objects.errors import Conflict, NotFound
from ...objects.messages.servers import Status
from ...store import Store
from ...store.queries.servers import ListedServer, get_server, live_server
from ...store.records import Server
from ..common.auth import AnyUser, Caller
from ..common.backend import TheBackend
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


async def find_server(server_id: str, caller: AnyUser, backend: TheBackend) -> ListedServer:
    """Return a server with its details, or raise NotFound as ``visible_server`` does."""
    default_zone = backend.settings.default.default_availability_zone
    found = await live_server(backend.store, server_id, default_zone)
    if not found or not caller.may_see(found.server.project_id):
        raise no_such_server(server_id)
    return found


VisibleServer = Annotated[ListedServer, Depends(find_server)]


def check_unlocked(caller: Caller, listed: ListedServer) -> None:
    """Refuse to change a locked server, unless the caller is an admin."""
    if listed.details.locked_by and not caller.is_admin:
        raise Conflict(f"The server {listed.server.uuid} is locked.")


def check_built(listed: ListedServer, verb: str) -> None:
    """Refuse a change that Nova allows only to a server that is running, or at rest on its host."""
    if (state := listed.server.vm_state) not in ("active", "stopped", "paused", "suspended"):
        raise Conflict(f"Cannot {verb} the server {listed.server.uuid} in vm_state {state}.")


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
