"""Finding servers for the diagnostics: by part of a name, or by where they hold resources."""

import sqlalchemy as sa

from ...objects.messages.diagnostics import ServerName
from ...objects.messages.servers import Status
from .. import schema
from ..store import Store
from . import consumers, paging


async def servers_matching(store: Store, text: str, limit: int) -> list[ServerName]:
    """Return the servers with this text in their name, or at the start of their UUID.

    An exact name comes first, so that longer names cannot hide it, and deleted servers last.
    """
    servers = schema.servers.c
    matches = servers.name.icontains(text, autoescape=True) | servers.uuid.startswith(
        text.lower(), autoescape=True
    )
    order = servers.name != text, servers.status == Status.DELETED, servers.created_at.desc()
    query = sa.select(servers.uuid, servers.name).where(matches).order_by(*order, servers.name)
    return [ServerName(*row) for row in await paging.select(store, query.limit(limit))]


async def servers_on(store: Store, root_uuid: str, limit: int) -> list[ServerName]:
    """Return the consumers of a provider tree, by name. A migration is shown as its server."""
    allocations, providers = schema.allocations.c, schema.providers.c
    tree = sa.select(providers.uuid).where(providers.root_uuid == root_uuid)
    query = sa.select(allocations.consumer_uuid).where(allocations.provider_uuid.in_(tree))
    rows = await paging.select(store, query.distinct().order_by("consumer_uuid").limit(limit))
    uuids = [row.consumer_uuid for row in rows]
    known = await consumers.servers_of(store, uuids)
    found = [
        ServerName(known[uuid].uuid, known[uuid].name) if uuid in known else ServerName(uuid, None)
        for uuid in uuids
    ]
    return sorted(found, key=lambda server: server.name or server.uuid)
