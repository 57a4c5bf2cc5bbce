"""Nova's rows from every database, combined into the records that the store should have."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from ..providers.details import NO_DETAILS, NodeDetails
from ..providers.host import AggregateInfo, Host, Hypervisor
from ..providers.numa.topology import NumaTopology
from ..store.inventory.mirror import NodeLink
from ..store.records import InstanceLocation
from .nova_db.nodes import ComputeNodeRow
from .nova_db.tables import InstanceRow, MigrationRow, ServiceRow

R = TypeVar("R")

LOG = logging.getLogger(__name__)


class _RowsByKey(Generic[R]):
    """Rows grouped under a key, each with its cell's UUID."""

    def __init__(self, key: Callable[[R], str]) -> None:
        self._key = key
        self.rows: dict[str, list[tuple[str, R]]] = {}

    def __getitem__(self, key: str) -> list[tuple[str, R]]:
        return self.rows.get(key, [])

    def replace_row(self, cell: str, old: R | None, new: R | None) -> set[str]:
        """Replace a row, where None stands for no row. Return the keys that are affected."""
        if old is not None:
            self.rows[key := self._key(old)].remove((cell, old))
            if not self.rows[key]:
                del self.rows[key]
        if new is not None:
            self.rows.setdefault(self._key(new), []).append((cell, new))
        return {self._key(record) for record in (old, new) if record is not None}


@dataclass
class Touched:
    """The UUIDs whose records may have changed."""

    hosts: set[str] = field(default_factory=set)
    nodes: set[str] = field(default_factory=set)
    instances: set[str] = field(default_factory=set)


class NovaState:
    """The latest rows of all of Nova's databases, and which records they have changed."""

    def __init__(self) -> None:
        self.aggregates: dict[str, AggregateInfo] = {}
        self.touched = Touched()
        self._member_of: dict[str, frozenset[str]] = {}
        self._services = _RowsByKey[ServiceRow](lambda service: service.host_uuid)
        self._nodes = _RowsByKey[ComputeNodeRow](lambda node: node.uuid)
        self._nodes_of_host = _RowsByKey[ComputeNodeRow](lambda node: node.link.host_uuid)
        self._instances = _RowsByKey[InstanceRow](lambda instance: instance.uuid)
        self._moves = _RowsByKey[MigrationRow](lambda move: move.instance_uuid)
        self._images_on: defaultdict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
        self._silent_in: dict[str, set[str]] = {}

    def everything(self) -> Touched:
        """Return the UUIDs of every host, node and instance."""
        return Touched({*self._services.rows}, {*self._nodes.rows}, {*self._instances.rows})

    def replace_row(self, cell: str, old: Any, new: Any) -> None:
        """Apply a change to one row of a cell. None stands for no row."""
        touched = self.touched
        match old or new:
            case ServiceRow():
                self._touch_hosts(self._services.replace_row(cell, old, new))
            case ComputeNodeRow():
                touched.nodes |= self._nodes.replace_row(cell, old, new)
                touched.hosts |= self._nodes_of_host.replace_row(cell, old, new)
            case InstanceRow():
                touched.instances |= self._instances.replace_row(cell, old, new)
                self._count_image(old, -1)
                self._count_image(new, +1)
            case MigrationRow():
                touched.instances |= self._moves.replace_row(cell, old, new)

    def set_silent(self, cell: str, host_uuids: set[str]) -> None:
        """Record which of a cell's hosts have stopped reporting."""
        self._touch_hosts(host_uuids ^ self._silent_in.get(cell, set()))
        self._silent_in[cell] = host_uuids

    def set_aggregates(
        self,
        aggregates: Iterable[tuple[int, str, str]],
        metadata: Iterable[tuple[int, str, str]],
        members: Iterable[tuple[int, str]],
    ) -> None:
        """Replace all aggregates, from the rows of the API database's three tables."""
        pairs: defaultdict[int, dict[str, str]] = defaultdict(dict)
        for id_, key, value in metadata:
            pairs[id_][key] = value
        by_id = {id_: AggregateInfo(uuid, name, pairs[id_]) for id_, uuid, name in aggregates}
        joined: defaultdict[str, set[str]] = defaultdict(set)
        for id_, host_uuid in members:
            if id_ in by_id:
                joined[host_uuid].add(by_id[id_].uuid)
        member_of = {uuid: frozenset(each) for uuid, each in joined.items()}
        self.touched.hosts.update(uuid for uuid, _ in member_of.items() ^ self._member_of.items())
        self.aggregates, self._member_of = {a.uuid: a for a in by_id.values()}, member_of

    def host(self, uuid: str) -> Host | None:
        """Return the record that the store should have for a host, if Nova has the host."""
        if (found := self._service(uuid)) is None:
            return None
        cell, service = found
        if len(self._services[uuid]) > 1:
            LOG.warning("Several cells have a host %r. Using the one in %s.", service.host, cell)
        return Host(
            uuid,
            service.host,
            cell,
            service.disabled,
            service.disabled_reason,
            service.forced_down,
            self._member_of.get(uuid, frozenset()),
            _hypervisor([node for home, node in self._nodes_of_host[uuid] if home == cell]),
        )

    def cell_of(self, host_uuid: str) -> str | None:
        """Return the UUID of a host's cell, if Nova has the host."""
        found = self._service(host_uuid)
        return found[0] if found else None

    def link(self, uuid: str) -> NodeLink | None:
        """Return a compute node's host and load, if Nova has the node."""
        node = self._node(uuid)
        return node.link if node else None

    def topology(self, uuid: str) -> NumaTopology | None:
        """Return a compute node's NUMA topology, if it has one."""
        node = self._node(uuid)
        return node.topology if node else None

    def details(self, uuid: str) -> NodeDetails | None:
        """Return a compute node's address, capabilities and metrics, and what its host runs."""
        if (node := self._node(uuid)) is None:
            return None
        details = node.details
        if images := self._images_on.get(node.link.host_uuid):
            counts = tuple((*pair, count) for pair, count in sorted(images.items()) if count)
            details = replace(details, image_properties=counts)
        return None if details == NO_DETAILS else NodeDetails(uuid, details)

    def location(self, uuid: str) -> InstanceLocation | None:
        """Return where an instance is, counting both ends of a move, if it is on a host."""
        if not (copies := self._instances[uuid]):  # a move between cells makes two
            return None
        hosts = frozenset(instance.host_uuid for _, instance in copies)
        moves = [move for _, move in self._moves[uuid]]
        if any(instance.may_be_moving for _, instance in copies):
            hosts = hosts.union(*(move.ends for move in moves))
        vacated = frozenset[str]().union(*(move.vacated for move in moves)) - hosts
        return InstanceLocation(uuid, min(cell for cell, _ in copies), hosts, vacated)

    def _count_image(self, instance: InstanceRow | None, change: int) -> None:
        if instance and instance.image:
            self._images_on[instance.host_uuid].update(dict.fromkeys(instance.image, change))
            self.touched.nodes.update(n.uuid for _, n in self._nodes_of_host[instance.host_uuid])

    def _touch_hosts(self, uuids: set[str]) -> None:
        self.touched.hosts |= uuids
        self.touched.nodes.update(n.uuid for uuid in uuids for _, n in self._nodes_of_host[uuid])

    def _service(self, uuid: str) -> tuple[str, ServiceRow] | None:
        """Return a host's cell and service. One that is reporting is preferred.

        A host that was moved to another cell may have left a dead service behind.
        """

        def rank(found: tuple[str, ServiceRow]) -> tuple[bool, str]:
            return uuid in self._silent_in.get(found[0], ()), found[0]

        return min(self._services[uuid], key=rank, default=None)

    def _node(self, uuid: str) -> ComputeNodeRow | None:
        served = (n for cell, n in self._nodes[uuid] if cell == self.cell_of(n.link.host_uuid))
        return next(served, None)


def _hypervisor(nodes: list[ComputeNodeRow]) -> Hypervisor:
    """Return one hypervisor for all of a host's nodes. Only an ironic host has several nodes."""
    if len(nodes) < 2:
        return nodes[0].hypervisor if nodes else Hypervisor()
    kinds = {kind for node in nodes for kind in node.hypervisor.supported_instances}
    first = min(nodes, key=lambda node: node.uuid)
    return replace(first.hypervisor, supported_instances=tuple(sorted(kinds)))
