"""The registry of bare metal nodes. Scheduling knows them only by what an agent reports."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import Conflict, NotFound
from ...objects.messages.baremetal import BareMetalNode
from ..engine.unit_of_work import Prefetch, TableSpec, UnitOfWork
from ..queries.conditions import following
from ..schema import baremetal_nodes as nodes
from ..store import Store


def _node(*row: Any) -> BareMetalNode:
    return BareMetalNode(**dict(zip(nodes.columns.keys(), row, strict=True)))


_NODES = TableSpec(nodes, _node)
_UNIQUE = ("name", "instance_uuid")


@dataclass(frozen=True, slots=True)
class FindNode:
    """Look up a node by its UUID or its name, or raise ``NotFound``."""

    name_or_uuid: str

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.rows(_NODES, "uuid", [self.name_or_uuid.lower()])
        prefetch.rows(_NODES, "name", [self.name_or_uuid])

    def apply(self, unit: UnitOfWork) -> BareMetalNode:
        rows = unit.row_set(_NODES)
        node = rows.get(self.name_or_uuid.lower()) or rows.first("name", self.name_or_uuid)
        if node is None:
            raise NotFound(f"There is no node {self.name_or_uuid[:255]!r}.")
        return node


@dataclass(frozen=True, slots=True)
class AddNode:
    """Register a node, unless its UUID, its name or its instance is taken."""

    node: BareMetalNode

    def declare(self, prefetch: Prefetch) -> None:
        for name in ("uuid", *_UNIQUE):
            prefetch.rows(_NODES, name, filter(None, [getattr(self.node, name)]))

    def apply(self, unit: UnitOfWork) -> BareMetalNode:
        stored = unit.row_set(_NODES).get(self.node.uuid)
        if stored and stored.created_at != self.node.created_at:
            raise Conflict(f"There is a node {self.node.uuid} already.")
        return stored or _put(unit, self.node)


@dataclass(frozen=True, slots=True)
class EditNode:
    """Replace a node with what ``edit`` returns for it.

    ``edit`` sees the node under the writers' lock, so no other process can come between.
    """

    name_or_uuid: str
    edit: Callable[[BareMetalNode], BareMetalNode]
    may_take: Collection[str] = ()  # the names and instance UUIDs that it might give the node

    def declare(self, prefetch: Prefetch) -> None:
        FindNode(self.name_or_uuid).declare(prefetch)
        for name in _UNIQUE:
            prefetch.rows(_NODES, name, [*self.may_take, *map(str.lower, self.may_take)])

    def apply(self, unit: UnitOfWork) -> BareMetalNode:
        before = FindNode(self.name_or_uuid).apply(unit)
        if (after := self.edit(before)) == before:
            return before
        if after.provision_state != before.provision_state:
            after = after.replace(provision_updated_at=unit.now)
        return _put(unit, after.replace(updated_at=unit.now))


@dataclass(frozen=True, slots=True)
class RemoveNode:
    """Delete a node. One that is in use has to be in maintenance."""

    name_or_uuid: str

    def declare(self, prefetch: Prefetch) -> None:
        FindNode(self.name_or_uuid).declare(prefetch)

    def apply(self, unit: UnitOfWork) -> None:
        node = FindNode(self.name_or_uuid).apply(unit)
        if (node.instance_uuid or node.provision_state == "active") and not node.maintenance:
            raise Conflict(f"The node {node.uuid} is in use. Delete its server first.")
        unit.row_set(_NODES).delete(node.uuid)


def _put(unit: UnitOfWork, node: BareMetalNode) -> BareMetalNode:
    rows = unit.row_set(_NODES)
    for name in _UNIQUE:
        value = getattr(node, name)
        if value and (other := rows.first(name, value)) and other.uuid != node.uuid:
            raise Conflict(f'The node {other.uuid} has the {name} "{value}" already.')
    return rows.put(node)


@dataclass(frozen=True, slots=True)
class NodeListing:
    """The filters, the order and the page of a listing of nodes."""

    limit: int
    equal: Mapping[str, object] = field(default_factory=dict)  # by column
    associated: bool | None = None
    sort_key: str = "created_at"
    descending: bool = False
    marker: str | None = None  # the last node of the page before


async def list_nodes(store: Store, listing: NodeListing) -> list[BareMetalNode]:
    """Return one page of the nodes that match."""
    order = (_sortable(nodes.c[listing.sort_key]), nodes.c.uuid)
    query = (
        nodes.select()
        .filter_by(**listing.equal)
        .order_by(*(key.desc() if listing.descending else key for key in order))
        .limit(listing.limit)
    )
    if listing.associated is not None:
        free = nodes.c.instance_uuid.is_(None)
        query = query.where(~free if listing.associated else free)

    async def read(connection: AsyncConnection) -> list[BareMetalNode] | None:
        page = query
        if listing.marker:
            marked = sa.select(*order).where(nodes.c.uuid == listing.marker)
            if (last := (await connection.execute(marked)).first()) is None:
                return None
            page = query.where(following(order, last, listing.descending))
        return [_node(*row) for row in await connection.execute(page)]

    if (found := await store.database.read(read)) is None:
        raise NotFound(f"There is no node {listing.marker}, which the marker names.")
    return found


async def any_nodes(store: Store) -> bool:
    """Return whether any node is registered."""
    query = sa.select(nodes.c.uuid).limit(1)
    return await store.database.read(lambda connection: connection.scalar(query)) is not None


def _sortable(key: sa.Column[Any]) -> sa.ColumnElement[Any]:
    """Put NULL first. Databases disagree on its place, and it cannot be compared with a marker."""
    if isinstance(key.type, sa.Boolean):
        return sa.case((key, 1), else_=0)
    if not key.nullable:
        return key
    return sa.func.coalesce(key, "" if isinstance(key.type, sa.String) else 0.0)
