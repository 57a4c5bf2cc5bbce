"""Nodes' NUMA topologies, and the pending claims that a reported topology does not show yet."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ...objects.errors import ClaimRefused
from ...providers.numa.devices import gone_since, take, without
from ...providers.numa.fit import lack_of, left_by
from ...providers.numa.topology import NodeTopology, NumaTopology, PendingNumaClaim
from ..engine.unit_of_work import Prefetch, UnitOfWork

# A pending claim expires, because a report may never show its guest: if one guest has come and
# another has gone, the memory in use is the same.
PENDING_SECONDS = 120.0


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
        if not (claims := _pending_claims(unit, self.node_uuid)):
            _set_pending_claims(unit, self.node_uuid, [])
            return
        # A report names no guests. The growth of the memory and of the devices in use is put down
        # to the pending claims, oldest first, and those that it accounts for are dropped.
        added = self.topology.memory_used - before.topology.memory_used if before else 0
        gone = gone_since(before.topology.pools, self.topology.pools) if before else ()
        pending = []
        for claim in claims:
            taken = take(gone, claim.guest.devices) if gone else ()
            if taken is not None and (claim.guest.floats or claim.guest.memory_mb <= added):
                added, gone = added - claim.guest.memory_mb, without(gone, taken)
            else:
                pending.append(claim)
        _set_pending_claims(unit, self.node_uuid, pending)


def reserve(unit: UnitOfWork, node_uuid: str, consumer_uuid: str, claim: PendingNumaClaim) -> None:
    """Reserve cells and devices for a consumer, until the node's report shows its guest."""
    reported = unit.topologies.get(node_uuid)
    if claim.guest.floats and not (reported and reported.topology.pools):
        return  # its devices are inventory there
    if reported is None:
        raise ClaimRefused(f"The node {node_uuid} has no NUMA topology.")
    others = [
        each for each in _pending_claims(unit, node_uuid) if each.consumer_uuid != consumer_uuid
    ]
    left = left_by(reported.topology, (each.guest for each in others))
    if lack_of(left, claim.checked):
        raise ClaimRefused(
            f"The NUMA cells or device pools of the node {node_uuid} have no room for the guest."
        )
    claim = replace(claim, consumer_uuid=consumer_uuid, until=unit.now + PENDING_SECONDS)
    _set_pending_claims(unit, node_uuid, [*others, claim])


def release(unit: UnitOfWork, node_uuids: Iterable[str], consumer_uuid: str) -> None:
    """Release the NUMA capacity reserved for a consumer on nodes where it now holds nothing."""
    for uuid in node_uuids:
        if pending := _pending_claims(unit, uuid):
            _set_pending_claims(
                unit, uuid, [each for each in pending if each.consumer_uuid != consumer_uuid]
            )


def _pending_claims(unit: UnitOfWork, node_uuid: str) -> list[PendingNumaClaim]:
    return [each for each in unit.usage(node_uuid).arrivals or () if each.until > unit.now]


def _set_pending_claims(unit: UnitOfWork, node_uuid: str, claims: list[PendingNumaClaim]) -> None:
    if usage := unit.usages.get(node_uuid):
        unit.usages.put(replace(usage, arrivals=tuple(claims) or None))
