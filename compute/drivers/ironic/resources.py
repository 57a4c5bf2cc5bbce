"""The inventory of a bare metal node, which one server takes whole."""

import re
from collections.abc import Mapping
from dataclasses import replace

import os_resource_classes

from ....providers import Inventory
from ....providers.provider import MAX_AMOUNT
from .node import IronicNode

_PROPERTIES = (("VCPU", "cpus"), ("MEMORY_MB", "memory_mb"), ("DISK_GB", "local_gb"))


def inventories_of(node: IronicNode) -> dict[str, Inventory]:
    """Return the node's inventory, with nothing reserved."""
    if node.resource_class:
        return {os_resource_classes.normalize_name(node.resource_class): Inventory(1, max_unit=1)}
    sizes = {name: _size((node.properties or {}).get(key)) for name, key in _PROPERTIES}
    if not (memory := sizes["MEMORY_MB"]):
        return {}
    inventories = {name: Inventory(size, max_unit=size) for name, size in sizes.items() if size}
    # Two claims for more than half cannot both fit, so the ledger itself admits one server only.
    inventories["MEMORY_MB"] = Inventory(memory, min_unit=memory // 2 + 1, max_unit=memory)
    return inventories


def wholly_reserved(inventories: Mapping[str, Inventory]) -> dict[str, Inventory]:
    return {name: replace(each, reserved=each.total) for name, each in inventories.items()}


def _size(value: object) -> int:
    """Properties are free-form, and the CLI sends numbers as text. Anything else counts as 0."""
    found = re.fullmatch(r"\s*([0-9]{1,10})(?:\.0*)?\s*", str(value))
    return int(found[1]) if found and int(found[1]) <= MAX_AMOUNT else 0
