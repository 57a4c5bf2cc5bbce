"""Nodes' NUMA topologies, and the guests that have been claimed for since they were reported."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ...objects.errors import ClaimRefused
from ...providers.numa.fit import lack_of, left_by
from ...providers.numa.topology import NodeTopology, NumaTopology, PendingNumaClaim
from ..engine.unit_of_work import Prefetch, UnitOfWork

# A report in which one guest has come and another has gone shows neither, so the wait has an end.
ARRIVAL_SECONDS = 120.0


@dataclass(frozen=True, slots=True)
class ReportTopology:
    """Store what nova-compute last said of a node. The node's provider need not exist yet."""

    node_uuid: str
    topology: NumaTopology | None

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.topologies.add(self.node_uuid)
        prefetch.providers.add(self.node_uuid)

    def apply(self, unit: UnitOfWork) -> None:
        before = unit.topologies.get(self.node_uuid)
        if self.topology is None:
            unit.topologies.delete(self.node_uuid)
            return
        unit.topologies.put(NodeTopology(self.node_uuid, self.topology))
        # A report names no guests. Those that its new memory accounts for have come, oldest first.
        added = self.topology.memory_used - before.topology.memory_used if before else 0
        awaited = []
        for arrival in _awaited(unit, self.node_uuid):
            if arrival.guest.memory_mb <= added:
                added -= arrival.guest.memory_mb
            else:
                awaited.append(arrival)
        _keep(unit, self.node_uuid, awaited)


def expect(unit: UnitOfWork, node_uuid: str, consumer_uuid: str, arrival: PendingNumaClaim) -> None:
    """Keep NUMA room for a consumer until the node's topology shows it."""
    if (reported := unit.topologies.get(node_uuid)) is None:
        raise ClaimRefused(f"The node {node_uuid} has no NUMA topology.")
    others = [each for each in _awaited(unit, node_uuid) if each.consumer_uuid != consumer_uuid]
    left = left_by(reported.topology, (each.guest for each in others))
    if arrival.must_fit and lack_of(left, arrival.guest):
        raise ClaimRefused(f"The NUMA cells of the node {node_uuid} have no room for the guest.")
    arrival = replace(arrival, consumer_uuid=consumer_uuid, until=unit.now + ARRIVAL_SECONDS)
    _keep(unit, node_uuid, [*others, arrival])


def forget(unit: UnitOfWork, node_uuids: Iterable[str], consumer_uuid: str) -> None:
    """Give back the room that was kept for a consumer on nodes where it now holds nothing."""
    for uuid in node_uuids:
        if awaited := _awaited(unit, uuid):
            _keep(unit, uuid, [each for each in awaited if each.consumer_uuid != consumer_uuid])


def _awaited(unit: UnitOfWork, node_uuid: str) -> list[PendingNumaClaim]:
    return [each for each in unit.usage(node_uuid).arrivals or () if each.until > unit.now]


def _keep(unit: UnitOfWork, node_uuid: str, arrivals: list[PendingNumaClaim]) -> None:
    if usage := unit.usages.get(node_uuid):
        unit.usages.put(replace(usage, arrivals=tuple(arrivals) or None))
