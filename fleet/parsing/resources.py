"""What providers have and servers need: inventories, traits, amounts and flavors."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import MappingProxyType

from ...providers.names import check_resource_class, check_trait
from ...providers.provider import Inventory, Resources
from ...settings.options import DefaultSettings
from ..model import FleetFlavor
from .naming import NameRegistry
from .value import Value, normal_key

_INVENTORY_KEYS = ("total", "reserved", "allocation_ratio", "min_unit", "max_unit", "step_size")
_FLAVOR_KEYS = ("resources", "extra_specs")


def read_inventories(node: Value, nova: DefaultSettings) -> Mapping[str, Inventory]:
    """Read inventories by class. What is left out is what a Nova compute would report."""
    defaults = {
        "VCPU": (nova.reserved_host_cpus, nova.initial_cpu_allocation_ratio),
        "MEMORY_MB": (nova.reserved_host_memory_mb, nova.initial_ram_allocation_ratio),
        "DISK_GB": (0, nova.initial_disk_allocation_ratio),
    }
    return MappingProxyType(
        {
            name: _inventory(one, *defaults.get(name, (0, 1.0)))
            for name, one in _by_class(node).items()
        }
    )


def _inventory(node: Value, reserved: int, ratio: float) -> Inventory:
    fields = node.fields(_INVENTORY_KEYS) if isinstance(node.value, dict) else {"total": node}
    if "total" not in fields:
        node.fail("needs a total.")
    total = fields["total"].whole(1)
    if "reserved" in fields:
        reserved = fields["reserved"].whole(0, total)
    elif reserved > total:
        node.fail(f"a total of {total} is less than the {reserved} that is reserved by default.")
    inventory = Inventory(
        total=total,
        reserved=reserved,
        allocation_ratio=ratio,
        min_unit=fields["min_unit"].whole(1) if "min_unit" in fields else 1,
        max_unit=fields["max_unit"].whole(1) if "max_unit" in fields else total,
        step_size=fields["step_size"].whole(1) if "step_size" in fields else 1,
    )
    if inventory.min_unit > inventory.max_unit:
        node.fail(f"min_unit is above max_unit, {inventory.max_unit}, so nothing could be claimed.")
    if given := fields.get("allocation_ratio"):
        try:
            return replace(inventory, allocation_ratio=given.number())
        except ValueError as error:
            given.fail(f"{error}.")
    return inventory


def read_traits(node: Value) -> frozenset[str]:
    return frozenset(_standard(item.text(), item, check_trait) for item in node.names())


def read_class(node: Value, *, custom: bool = False) -> str:
    """Read the name of a resource class.

    With ``custom``, a name such as baremetal.gold means CUSTOM_BAREMETAL_GOLD, as in ironic.
    """
    name = node.text()
    if custom:
        name = "CUSTOM_" + re.sub(r"[^0-9A-Z]+", "_", name.upper()).removeprefix("CUSTOM_")
    return _standard(name, node, check_resource_class)


def read_amounts(node: Value) -> Resources:
    """Read amounts by resource class. Zeros are dropped, and some amount must remain."""
    amounts = {name: amount.whole() for name, amount in _by_class(node).items()}
    if not any(amounts.values()):
        node.fail("needs some amount of a resource, such as VCPU: 1.")
    return MappingProxyType({name: amount for name, amount in amounts.items() if amount})


def read_metadata(node: Value | None) -> dict[str, str]:
    """Read a mapping from text to text."""
    members = node.members() if node else {}
    return {key: value.text(empty=True) for key, value in members.items()}


def read_flavors(node: Value | None) -> Mapping[str, FleetFlavor]:
    """Read flavors by name. Each is its amounts alone, or ``resources`` and ``extra_specs``."""
    flavors = {}
    registry = NameRegistry("flavor")
    for name, flavor in (node.members() if node else {}).items():
        flavor.describes("flavor", name)
        registry.take_name(name, flavor)
        fields = {"resources": flavor}
        if any(
            normal_key(key) in _FLAVOR_KEYS or isinstance(member.value, dict)
            for key, member in flavor.members().items()
        ):
            fields = flavor.fields(_FLAVOR_KEYS)
        if "resources" not in fields:
            flavor.fail("needs resources.")
        extra_specs = MappingProxyType(read_metadata(fields.get("extra_specs")))
        flavors[name] = FleetFlavor(read_amounts(fields["resources"]), extra_specs)
    return MappingProxyType(flavors)


def _by_class(node: Value) -> dict[str, Value]:
    members: dict[str, Value] = {}
    for key, member in node.members().items():
        name = _standard(key, member, check_resource_class)
        if members.setdefault(name, member) is not member:
            member.fail("this key is given twice.")
    return members


def _standard(name: str, node: Value, check: Callable[[str], str]) -> str:
    try:
        return check(normal_key(name).upper())
    except ValueError as error:
        node.fail(str(error))
