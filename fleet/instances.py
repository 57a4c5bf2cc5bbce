"""The servers that a fleet starts with."""

from collections.abc import Mapping

from ..providers.inventory import Inventory, Resources
from ..settings.text import quoted
from .identity import Register, count_of, names_of
from .model import FleetFlavor, FleetInstance
from .node import Node, guess
from .resources import read_amounts

MAX_INSTANCES = 2_000_000

_KEYS = ("flavor", "resources", "name", "uuid", "count", "start")


class InstanceReader:
    def __init__(self, flavors: Mapping[str, FleetFlavor]) -> None:
        self._flavors = flavors
        self._flavor_names = {name.casefold(): name for name in flavors}
        self._register = Register("instance")
        self._expected = 0

    def expect(self, entries: list[Node], hosts: int) -> None:
        """Count what the entries will make on that many hosts, before any of it is made."""
        for entry in entries:
            self._expected += hosts * count_of(entry.fields(_KEYS, "instance"), MAX_INSTANCES)
            if self._expected > MAX_INSTANCES:
                entry.fail(f"the fleet passes the limit of {MAX_INSTANCES:,} instances.")

    def read(
        self, entries: list[Node], host: str, inventories: Mapping[str, Inventory]
    ) -> tuple[FleetInstance, ...]:
        instances: list[FleetInstance] = []
        used = dict.fromkeys(inventories, 0)
        for entry in entries:
            fields = entry.fields(_KEYS, "instance")
            flavor, resources = self._size(entry, fields)
            count = count_of(fields, MAX_INSTANCES)
            _claim(entry, resources, count, inventories, used)
            if "name" in fields:
                names = names_of(fields, count)
            else:
                names = [f"{host}-{len(instances) + n}" for n in range(count)]
            for name in names:
                # Servers on different hosts may share a name, as they may in Nova.
                uuid = self._register.take_uuid(f"{host}/{name}", fields.get("uuid"), entry)
                instances.append(FleetInstance(uuid, name, flavor, resources))
        return tuple(instances)

    def _size(self, entry: Node, fields: Mapping[str, Node]) -> tuple[str | None, Resources]:
        flavor = self._flavor_name(fields["flavor"]) if "flavor" in fields else None
        if "resources" in fields:
            return flavor, read_amounts(fields["resources"])
        if flavor is None:
            entry.fail("needs a flavor, or resources.")
        return flavor, self._flavors[flavor].resources

    def _flavor_name(self, node: Node) -> str:
        name = node.text()
        if name.casefold() not in self._flavor_names:
            hint = guess(name, self._flavors)
            node.fail(f"{quoted(name)} is not among the file's flavors.{hint}")
        return self._flavor_names[name.casefold()]


def _claim(
    entry: Node,
    resources: Resources,
    count: int,
    inventories: Mapping[str, Inventory],
    used: dict[str, int],
) -> None:
    for name, amount in resources.items():
        inventory = inventories.get(name)
        if inventory is None:
            entry.fail(f"does not fit: it needs {name}, and the host has none.")
        if not inventory.allows_size(amount):
            entry.fail(
                f"does not fit: it needs {amount} {name}, and one claim must be from "
                f"{inventory.min_unit} to {inventory.max_unit}, in steps of {inventory.step_size}."
            )
        if used[name] + amount * count > inventory.capacity:
            entry.fail(
                f"does not fit: it needs {amount * count} {name}, and the host has "
                f"{inventory.capacity - used[name]} left of {inventory.capacity}."
            )
        used[name] += amount * count
