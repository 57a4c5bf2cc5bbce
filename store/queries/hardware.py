"""Listing the NUMA cells and PCI pools that agents have reported."""

from collections import defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from ...providers.host import PciPool
from ...providers.numa.pinning import NodePinnings
from .. import schema
from ..engine.sql import select_in
from ..store import Store


async def list_pinnings(store: Store, marker: str | None, limit: int) -> list[NodePinnings]:
    """Return a page of the nodes' pinnings, in order of UUID."""
    pinnings, providers = schema.pinnings, schema.providers
    query = (
        sa.select(pinnings)
        .join(providers, providers.c.uuid == pinnings.c.uuid)
        .where(pinnings.c.uuid > (marker or ""))
        .order_by(pinnings.c.uuid)
        .limit(limit)
    )
    rows = await store.database.read(lambda connection: connection.execute(query))
    return [NodePinnings(*row) for row in rows]


async def pinnings_of(store: Store, node_uuids: Collection[str]) -> list[NodePinnings]:
    """Return the pinnings of those of some nodes that have any on record."""
    column = schema.pinnings.c.uuid
    rows = await store.database.read(lambda connection: select_in(connection, column, node_uuids))
    return [NodePinnings(*row) for row in rows]


async def hosts_by_pci_pools(store: Store) -> dict[tuple[PciPool, ...], list[str]]:
    """Return the names of the hosts that have each set of pools which sit in no NUMA cell."""
    query = sa.select(schema.hosts.c.name, schema.hosts.c.hypervisor).order_by(schema.hosts.c.name)
    found = defaultdict(list)
    for name, hypervisor in await store.database.read(lambda connection: connection.execute(query)):
        if hypervisor.pci_pools:
            found[hypervisor.pci_pools].append(name)
    return found
