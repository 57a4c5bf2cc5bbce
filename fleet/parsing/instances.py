"""Reads the servers that a fleet starts with, their groups, and its other consumers."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from ...objects.spec_view import POLICIES
from ...providers.provider import Allocations, Provider, Resources
from ...text import quoted
from ..model import FleetConsumer, FleetFlavor, FleetGroup, FleetInstance
from .claims import Claims
from .naming import NameRegistry, count_of, names_of
from .resources import read_amounts
from .specs import amounts_to_claim
from .value import Value, guess

MAX_INSTANCES = 2_000_000

_OWNER = ("project_id", "user_id")
_REQUEST_KEYS = ("flavor", "resources", "group", "zone")
_KEYS = (*_REQUEST_KEYS, "name", "uuid", "count", "start", "allocations", *_OWNER)


class InstanceReader:
    """Reads instances and other consumers, and claims their resources."""

    def __init__(
        self, flavors: Mapping[str, FleetFlavor], groups: Iterable[FleetGroup], claims: Claims
    ) -> None:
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

    def read(
        self, entries: list[Value], tree: Sequence[Provider], aggregates: Collection[str]
    ) -> list[FleetInstance]:
        """Read the instances of one node, whose host is in these aggregates."""
        instances: list[FleetInstance] = []
        root, usable = tree[0], self._claims.usable_providers(tree, aggregates)
        for entry in entries:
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
            for name in names:
                if "allocations" in fields:
                    held = self._claims.read(fields["allocations"], root.name)
                else:
                    asked = amounts_to_claim(tuple(size.items()), tuple(specs.items()))
                    held = self._claims.place(entry, asked, usable)
                # Servers on different hosts may share a name, as they may in Nova.
                uuid = self._registry.take_uuid(f"{root.name}/{name}", fields.get("uuid"), entry)
                resources = size or _sum(held)
                instances.append(
                    FleetInstance(
                        uuid, name, flavor, resources, root.uuid, held, group, *owner, zone
                    )
                )
        return instances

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


def _owner(fields: Mapping[str, Value]) -> tuple[str | None, str | None]:
    project, user = (fields[key].text() if key in fields else None for key in _OWNER)
    return project, user


def _sum(allocations: Allocations) -> Resources:
    return dict(sum(map(Counter, allocations.values()), Counter[str]()))
