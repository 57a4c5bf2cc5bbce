"""Reads the servers that a fleet starts with, their groups, and its other consumers."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from ...objects.spec_view import POLICIES
from ...providers.host import PciPool
from ...providers.numa.pinning import NodePinnings
from ...providers.provider import Allocations, Provider, Resources
from ...settings import Settings
from ...text import quoted
from ..model import FleetConsumer, FleetFlavor, FleetGroup, FleetInstance
from .claims import Claims
from .guests import NodeGuests
from .naming import NameRegistry, count_of, names_of
from .resources import read_amounts
from .specs import Needs, needs_of
from .value import Value, guess

MAX_INSTANCES = 2_000_000

_OWNER = ("project_id", "user_id")
_REQUEST_KEYS = ("flavor", "resources", "group", "zone", "sriov_ports")
_KEYS = (*_REQUEST_KEYS, "name", "uuid", "count", "start", "allocations", "pinning", *_OWNER)
_MAX_PORTS = 128


class ParsedNode(NamedTuple):
    """A node as it has been read so far: all but the entries of its instances."""

    tree: list[Provider]
    hardware: NodePinnings
    is_strict: bool  # it lists its NUMA cells, so its instances must fit them
    instances: list[Value]


class InstanceReader:
    """Reads instances and other consumers, and claims their resources."""

    def __init__(
        self,
        flavors: Mapping[str, FleetFlavor],
        groups: Iterable[FleetGroup],
        claims: Claims,
        settings: Settings,
    ) -> None:
        self.overcommit = claims.overcommit
        self._settings = settings
        self._flavors = flavors
        self._flavor_names = {name.casefold(): name for name in flavors}
        self._groups = {key: group for group in groups for key in (group.name, group.uuid)}
        self._claims = claims
        self._registry = NameRegistry("instance")
        self._expected = 0

    def expect(self, entries: list[Value], nodes: int) -> None:
        """Count what the entries will make on that many nodes, before any of it is made."""
        for entry in entries:
            self._expected += nodes * count_of(entry.fields(_KEYS, "instance"), MAX_INSTANCES)
            if self._expected > MAX_INSTANCES:
                entry.fail(f"the fleet passes the limit of {MAX_INSTANCES:,} instances.")

    def add_providers(self, providers: Iterable[Provider]) -> None:
        self._claims.add_providers(providers)

    def needs(self, size: Resources, specs: Mapping[str, str], ports: tuple[str, ...]) -> Needs:
        """Return what an instance of some size needs, under the configured aliases."""
        by_class = self._settings.filter_scheduler.pci_in_placement
        aliases = self._settings.pci.alias if specs else ()
        return needs_of(tuple(size.items()), tuple(specs.items()), ports, aliases, by_class)

    def read(
        self, node: ParsedNode, aggregates: Collection[str], unplaced_pools: Sequence[PciPool]
    ) -> tuple[list[FleetInstance], NodePinnings]:
        """Read the instances of one node, whose host is in these aggregates, and pin them."""
        instances: list[FleetInstance] = []
        root, usable = node.tree[0], self._claims.usable_providers(node.tree, aggregates)
        guests = NodeGuests(
            self._claims,
            usable,
            node.hardware,
            unplaced_pools,
            strict=node.is_strict and not self._claims.overcommit,
            packed=self._settings.compute.packing_host_numa_cells_allocation_strategy,
        )
        for entry in node.instances:
            fields = entry.fields(_KEYS, "instance")
            flavor, size = self._size(entry, fields)
            group = self._group(fields["group"]) if "group" in fields else None
            zone = fields["zone"].text() if "zone" in fields else None
            specs = self._flavors[flavor].extra_specs if flavor else {}
            count, owner = count_of(fields, MAX_INSTANCES), _owner(fields)
            if "name" in fields:
                names = names_of(fields, count)
            else:
                names = [f"{root.name}-{len(instances) + n}" for n in range(count)]
            ports = _ports(fields.get("sriov_ports"))
            needs, pinning = self.needs(size, specs, ports), fields.get("pinning")
            if pinning and "allocations" not in fields:
                pinning.fail("needs the instance's allocations beside it.")
            for name in names:
                # Servers on different hosts may share a name, as they may in Nova.
                uuid = self._registry.take_uuid(f"{root.name}/{name}", fields.get("uuid"), entry)
                if "allocations" in fields:
                    held = self._claims.read(fields["allocations"], root.name)
                    guests.adopt(entry, uuid, needs, held, pinning)
                else:
                    held = guests.place(entry, uuid, needs)
                resources = size or _sum(held)
                instances.append(
                    FleetInstance(
                        uuid, name, flavor, resources, root.uuid, held, group, *owner, zone, ports
                    )
                )
        return instances, guests.finish()

    def consumers(self, node: Value | None) -> tuple[FleetConsumer, ...]:
        """Read the consumers that are not servers."""
        consumers = []
        for entry in node.items() if node else ():
            fields = entry.fields(("uuid", "allocations", "type", *_OWNER))
            if "uuid" not in fields or "allocations" not in fields:
                entry.fail("a consumer needs a uuid and allocations.")
            uuid = self._registry.take_uuid(fields["uuid"].uuid(), fields["uuid"], entry)
            kind = fields["type"].text().upper() if "type" in fields else None
            held = self._claims.read(fields["allocations"])
            consumers.append(FleetConsumer(uuid, held, kind, *_owner(fields)))
        return tuple(consumers)

    def _size(self, entry: Value, fields: Mapping[str, Value]) -> tuple[str | None, Resources]:
        """Return an instance's flavor name, if it has one, and the resources that it asks for."""
        flavor = self._flavor_name(fields["flavor"]) if "flavor" in fields else None
        if "resources" in fields:
            return flavor, read_amounts(fields["resources"])
        if flavor is None and "allocations" not in fields:
            entry.fail("needs a flavor, resources or allocations.")
        return flavor, self._flavors[flavor].resources if flavor else {}

    def _flavor_name(self, node: Value) -> str:
        name = node.text()
        if name.casefold() not in self._flavor_names:
            hint = guess(name, self._flavors)
            node.fail(f"{quoted(name)} is not among the file's flavors.{hint}")
        return self._flavor_names[name.casefold()]

    def _group(self, node: Value) -> FleetGroup:
        if (name := node.text()) not in self._groups:
            hint = guess(name, self._groups)
            node.fail(f"{quoted(name)} is not among the file's server_groups.{hint}")
        return self._groups[name]


def read_groups(node: Value | None) -> tuple[FleetGroup, ...]:
    """Read the server groups. As in Nova, they may share a name if each has its own UUID."""
    groups, registry = [], NameRegistry("group")
    for entry in node.items() if node else ():
        fields = entry.fields(("name", "policy", "max_server_per_host", "uuid", *_OWNER), "group")
        if "name" not in fields or "policy" not in fields:
            entry.fail("a group needs a name and a policy.")
        name, policy = fields["name"].text(), fields["policy"].text().lower()
        if policy not in POLICIES:
            fields["policy"].expected(f"one of {', '.join(POLICIES)}")
        maximum = fields.get("max_server_per_host")
        if maximum and policy != "anti-affinity":
            maximum.fail("applies only to anti-affinity.")
        uuid = registry.take_uuid(name, fields.get("uuid"), entry)
        groups.append(
            FleetGroup(uuid, name, policy, maximum.whole(1) if maximum else 1, *_owner(fields))
        )
    return tuple(groups)


def _ports(node: Value | None) -> tuple[str, ...]:
    if node is None:
        return ()
    if len(physnets := node.names()) > _MAX_PORTS:
        node.fail(f"passes the limit of {_MAX_PORTS} ports.")
    return tuple(physnet.text() for physnet in physnets)


def _owner(fields: Mapping[str, Value]) -> tuple[str | None, str | None]:
    project, user = (fields[key].text() if key in fields else None for key in _OWNER)
    return project, user


def _sum(allocations: Allocations) -> Resources:
    return dict(sum(map(Counter, allocations.values()), Counter[str]()))
