"""Reads a host's hypervisor, CPU and PCI devices, and the aliases that name devices."""

import json
import re
from collections.abc import Collection
from dataclasses import replace

from pydantic import ValidationError

from ...providers.numa.devices import DevicePool
from ...settings.sections.scheduling import PciAlias, PciSettings
from ..model import FleetHypervisor
from .resources import read_class, read_metadata
from .value import Value

MAX_PCI_POOLS = 256

_POOL_KEYS = ("vendor_id", "product_id", "count", "dev_type", "tags", "resource_class", "numa_node")
MAX_ALIASES = 1024
DEVICE_TYPES = ("type-PCI", "type-PF", "type-VF", "vdpa")
_CPU_KEYS = ("arch", "model", "vendor", "features", "topology", "maxphysaddr")


def read_hypervisor(node: Value | None, default: FleetHypervisor) -> FleetHypervisor:
    """Read a hypervisor, and take what is left out from ``default``."""
    fields = node.fields(("type", "version", "supported_instances")) if node else {}
    if "type" in fields:
        default = replace(default, type=fields["type"].text())
    if "version" in fields:
        default = replace(default, version=fields["version"].whole())
    if "supported_instances" in fields:
        guests = tuple(map(_guest_kind, fields["supported_instances"].items()))
        default = replace(default, supported_instances=guests)
    return default


def read_cpu_info(node: Value) -> str:
    """Return JSON, as Nova's hypervisor API shows it. JSON in a string is kept as it is."""
    if isinstance(node.value, str):
        try:
            if isinstance(json.loads(node.value), dict) and node.value.isprintable():
                return str(node.value)
        except (ValueError, RecursionError):
            pass
        node.expected("a mapping, or a JSON object on one line")
    info: dict[str, object] = {}
    for key, value in node.fields(_CPU_KEYS).items():
        if key == "features":
            info[key] = [feature.text() for feature in value.names()]
        elif key in ("topology", "maxphysaddr"):
            words = read_metadata(value).items()
            info[key] = {name: int(word) if word.isdecimal() else word for name, word in words}
        else:
            info[key] = value.text()
    return json.dumps(info)


def read_aliases(node: Value | None) -> tuple[PciAlias, ...]:
    """Read the aliases, which have the keys of Nova's ``[pci] alias``."""
    aliases: list[PciAlias] = []
    if node and len(node.items()) > MAX_ALIASES:
        node.fail(f"passes the limit of {MAX_ALIASES:,} aliases.")
    for entry in node.items() if node else ():
        fields = entry.fields(PciAlias.model_fields, "alias")
        readers = {"vendor_id": _pci_id, "product_id": _pci_id, "device_type": _device_type}
        given = {key: readers.get(key, Value.text)(value) for key, value in fields.items()}
        if "numa_policy" in given:
            given["numa_policy"] = given["numa_policy"].lower()
        try:
            aliases += PciSettings.model_validate({"alias": [given]}).alias
        except ValidationError as error:
            entry.fail(f"{error.errors()[0]['msg'].removeprefix('Value error, ')}.")
    return tuple(aliases)


def read_pci_pools(
    node: Value, listed: Collection[str], cells: Collection[int]
) -> tuple[DevicePool, ...]:
    """Read pools of devices. Each has a class of its own, which ``listed`` must not have.

    ``cells`` are the ids of the node's NUMA cells.
    """
    pools: list[DevicePool] = []
    taken = set(listed)
    if len(entries := node.items()) > MAX_PCI_POOLS:
        node.fail(f"passes the limit of {MAX_PCI_POOLS} pools on a host.")
    for entry in entries:
        fields = entry.fields(_POOL_KEYS)
        if missing := [key for key in _POOL_KEYS[:3] if key not in fields]:
            entry.fail(f"a pool needs a {missing[0]}.")
        vendor, product = _pci_id(fields["vendor_id"]), _pci_id(fields["product_id"])
        name = default = f"CUSTOM_PCI_{vendor}_{product}".upper()
        if given := fields.get("resource_class"):
            name = read_class(given)
        elif any(pool.resource_class == default for pool in pools):
            name = f"{default}_{len(pools) + 1}"
        if name in taken:
            entry.fail(f"the host has {name} already. Give this pool another resource_class.")
        taken.add(name)
        attributes = read_metadata(fields.get("tags")) | {
            "vendor_id": vendor,
            "product_id": product,
            "dev_type": _device_type(fields["dev_type"]) if "dev_type" in fields else "type-PCI",
        }
        place = fields.get("numa_node")
        if place and place.whole() not in cells:
            place.fail(f"the host has no NUMA cell {place.whole()}. Describe it in numa_cells.")
        count, cell = fields["count"].whole(1), place.whole() if place else None
        pools.append(DevicePool(count, tuple(sorted(attributes.items())), cell, None, name))
    return tuple(pools)


def _guest_kind(node: Value) -> tuple[str, str, str]:
    parts = node.names()
    if len(parts) != 3:
        node.expected("an architecture, a hypervisor and a mode, such as [x86_64, kvm, hvm]")
    architecture, hypervisor, mode = (part.text().lower() for part in parts)
    return architecture, hypervisor, mode


def _pci_id(node: Value) -> str:
    digits = node.text().lower().removeprefix("0x")
    if not re.fullmatch(r"[0-9a-f]{4}", digits):
        node.expected("four hexadecimal digits, such as 10de")
    return digits


def _device_type(node: Value) -> str:
    kinds = {kind.lower(): kind for kind in DEVICE_TYPES}
    if node.text().lower() not in kinds:
        node.expected(f"one of {', '.join(DEVICE_TYPES)}")
    return kinds[node.text().lower()]
