"""The NUMA cells and pinnings that agents report, and the topologies that follow from them."""

from collections.abc import Collection
from dataclasses import dataclass

from ...objects.errors import Conflict
from ...providers.numa.pinning import NodePinnings
from ...providers.numa.topology import NodeTopology
from .. import schema
from ..allocations import numa
from ..engine.unit_of_work import Prefetch, TableSpec, UnitOfWork

PINNINGS = TableSpec(schema.pinnings, NodePinnings)


def declare(prefetch: Prefetch, node_uuids: Collection[str]) -> None:
    """Ask for the rows that ``put`` needs."""
    prefetch.rows(PINNINGS, "uuid", node_uuids)
    prefetch.topologies.update(node_uuids)
    prefetch.providers.update(node_uuids)


def put(unit: UnitOfWork, node: NodePinnings) -> None:
    """Store a node's pinnings and its topology. A guest that is now pinned is no longer pending."""
    before = unit.row_set(PINNINGS).get(node.uuid) or NodePinnings(node.uuid)
    unit.row_set(PINNINGS).put(node)
    if topology := node.topology():
        unit.topologies.put(NodeTopology(node.uuid, topology))
    else:
        unit.topologies.delete(node.uuid)
    known = {(each.server_uuid, each.move) for each in before.held}
    for each in node.held:
        if (each.server_uuid, each.move) not in known:
            numa.release(unit, [node.uuid], each.server_uuid)


@dataclass(frozen=True, slots=True)
class ReadPinnings:
    """Look up the pinnings of those of some nodes that have any on record."""

    node_uuids: Collection[str]

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.rows(PINNINGS, "uuid", self.node_uuids)

    def apply(self, unit: UnitOfWork) -> list[NodePinnings]:
        return list(filter(None, map(unit.row_set(PINNINGS).get, self.node_uuids)))


@dataclass(frozen=True, slots=True)
class ReportPinnings:
    """Store an agent's report of one node, unless a later one is stored. Say whether it stands."""

    host_uuid: str
    node: NodePinnings

    def declare(self, prefetch: Prefetch) -> None:
        declare(prefetch, [self.node.uuid])

    def apply(self, unit: UnitOfWork) -> bool:
        root = unit.providers.get(self.node.uuid)
        if root is None or root.parent_uuid or root.host_uuid != self.host_uuid:
            raise Conflict(f"{self.node.uuid} is not one of this host's nodes.")
        stored = unit.row_set(PINNINGS).get(root.uuid)
        if stored and stored.generation >= self.node.generation:
            return stored == self.node
        put(unit, self.node)
        return True
