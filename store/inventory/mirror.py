"""The rows that a bridge keeps equal to Nova's: reading them all, and the changes that set them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import Conflict
from ...providers.details import NodeDetails
from ...providers.host import AggregateInfo, Cell, Host
from ...providers.numa.topology import NumaTopology
from .. import schema
from ..allocations.numa import ReportTopology
from ..engine.unit_of_work import Prefetch, UnitOfWork
from ..records import InstanceLocation
from ..store import Store

Kind: TypeAlias = Literal[
    "cells", "aggregates", "hosts", "topologies", "details", "links", "locations"
]


@dataclass(frozen=True, slots=True)
class NodeLink:
    """The host of a root provider that is a compute node, and the load that Nova reports for it."""

    host_uuid: str
    instances: int | None = 0
    io_ops: int = 0
    failed_builds: int = 0


@dataclass
class Mirrored:
    """Every record that the bridge keeps in the store, by kind and then by UUID."""

    cells: dict[str, Cell] = field(default_factory=dict)
    aggregates: dict[str, AggregateInfo] = field(default_factory=dict)
    hosts: dict[str, Host] = field(default_factory=dict)
    topologies: dict[str, NumaTopology] = field(default_factory=dict)
    details: dict[str, NodeDetails] = field(default_factory=dict)
    links: dict[str, NodeLink] = field(default_factory=dict)
    locations: dict[str, InstanceLocation] = field(default_factory=dict)


async def read_mirrored(store: Store) -> Mirrored:
    """Read every mirrored record. Refuse a store with hosts of its own, which would be removed."""
    providers, usages = schema.providers.c, schema.usages.c
    load = (sa.func.coalesce(count, 0) for count in (usages.io_ops, usages.failed_builds))
    links = (
        sa.select(providers.uuid, providers.host_uuid, usages.instances, *load)
        .outerjoin(schema.usages, usages.provider_uuid == providers.uuid)
        .where(providers.host_uuid.is_not(None), providers.parent_uuid.is_(None))
    )

    async def read(connection: AsyncConnection) -> Mirrored:
        async def every(table: sa.Table, record: Any) -> dict[str, Any]:
            return {row[0]: record(*row) for row in await connection.execute(table.select())}

        return Mirrored(
            await every(schema.cells, Cell),
            await every(schema.aggregates, AggregateInfo),
            await every(schema.hosts, Host),
            await every(schema.topologies, lambda _, topology: topology),
            await every(schema.details, NodeDetails),
            {uuid: NodeLink(*rest) for uuid, *rest in await connection.execute(links)},
            await every(schema.residents, InstanceLocation),
        )

    found = await store.database.snapshot(read)
    if own := [host.name for host in found.hosts.values() if host.cell_uuid not in found.cells]:
        raise Conflict(
            f"The database {store.database.address.shown} has hosts that are not Nova's, such as "
            f'"{min(own)}". A bridge needs one that no kilonova agent or fleet file has used.'
        )
    return found


async def unlinked_roots(store: Store) -> set[str]:
    """Return the UUIDs of the root providers that belong to no host."""
    providers = schema.providers.c
    query = sa.select(providers.uuid).filter_by(host_uuid=None, parent_uuid=None)
    return set(await store.database.read(lambda connection: connection.scalars(query)))


@dataclass(frozen=True, slots=True)
class WriteMirrored:
    """Store records of one kind as they are given. None removes one. No claim is touched."""

    kind: Kind
    records: Mapping[str, Any]

    def declare(self, prefetch: Prefetch) -> None:
        getattr(prefetch, "trees" if self.kind == "links" else self.kind).update(self.records)
        if self.kind == "topologies":
            for uuid, topology in self.records.items():
                ReportTopology(uuid, topology).declare(prefetch)

    def apply(self, unit: UnitOfWork) -> None:
        for uuid, record in self.records.items():
            if self.kind == "links":
                _link(unit, uuid, record)
            elif self.kind == "topologies":
                ReportTopology(uuid, record).apply(unit)
            elif record is None:
                getattr(unit, self.kind).delete(uuid)
            else:
                getattr(unit, self.kind).put(record)


def _link(unit: UnitOfWork, root_uuid: str, link: NodeLink | None) -> None:
    """Give a provider tree its host and its load, or with None take them away.

    The generations stay as they are: nova-compute holds them, and cannot see this change.
    """
    if not (tree := unit.providers.where("root_uuid", root_uuid)):
        return
    for provider in tree:
        unit.providers.put(replace(provider, host_uuid=link.host_uuid if link else None))
    load = link or NodeLink("", instances=None)
    unit.usages.put(
        replace(
            unit.usage(root_uuid),
            instances=load.instances,
            io_ops=load.io_ops,
            failed_builds=load.failed_builds,
        )
    )
