"""Which servers a caller may see, and how much of a fault."""

import re

from ...objects.errors import NotFound
from ...objects.server import Status
from ...store import Store, schema
from ...store.records import Server
from ..auth import Caller

_HOST_NAMES = re.compile(r" (Nearest miss:|Tried) .*", re.DOTALL)


async def visible_server(store: Store, caller: Caller, uuid: str) -> Server:
    """Another project's server is as absent as a deleted one."""
    query = schema.servers.select().where(schema.servers.c.uuid == uuid)
    row = (await store.database.read(lambda connection: connection.execute(query))).first()
    if row is None or row.status is Status.DELETED or not caller.may_see(row.project_id):
        raise NotFound(f"There is no server {uuid}.")
    return Server(*row)


def visible_fault(caller: Caller, fault: str) -> str:
    return fault if caller.is_admin else _HOST_NAMES.sub("", fault)
