"""The facts about a host that extra specs and hints can test, named as in Nova's HostState."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType

import numpy as np

from ...providers import FloatArray, Hosts, Provider
from ...providers.details import NO_DETAILS
from ...providers.index.index import Index, Profile


def _ratio(hosts: Hosts, resource_class: str) -> FloatArray:
    return (hosts.oversold(resource_class) / np.maximum(hosts.total(resource_class), 1)).round(9)


def _service(index: Index, node: Provider) -> object:
    host = index.host_of(node.uuid)
    return host and {"host": host.name, "disabled": host.disabled, "forced_down": host.forced_down}


OF_PROFILE: Mapping[str, Callable[[Profile], object]] = MappingProxyType(
    {
        "hypervisor_type": lambda host: host.hypervisor.type,
        "hypervisor_version": lambda host: host.hypervisor.version,
        "cpu_info": lambda host: host.hypervisor.cpu_info,
        "supported_instances": lambda host: list(map(list, host.hypervisor.supported_instances)),
        "cpu_arch": lambda host: next((k[0] for k in host.hypervisor.supported_instances), None),
        "cell_uuid": lambda host: host.cell_uuid,
    }
)
_OF_NODE: Mapping[str, Callable[[Index, Provider], object]] = MappingProxyType(
    {
        "host": lambda index, node: (host := index.host_of(node.uuid)) and host.name,
        "nodename": lambda index, node: node.name,
        "hypervisor_hostname": lambda index, node: node.name,
        "uuid": lambda index, node: node.uuid,
        "host_ip": lambda index, node: index.details.get(node.uuid, NO_DETAILS).host_ip,
        "stats": lambda index, node: dict(index.details.get(node.uuid, NO_DETAILS).stats),
        "service": _service,
    }
)
OF_USAGE: Mapping[str, Callable[[Hosts], FloatArray]] = MappingProxyType(
    {
        "total_usable_ram_mb": lambda hosts: hosts.total("MEMORY_MB"),
        "free_ram_mb": lambda hosts: hosts.idle("MEMORY_MB"),
        "total_usable_disk_gb": lambda hosts: hosts.total("DISK_GB"),
        "free_disk_mb": lambda hosts: hosts.idle("DISK_GB") * 1024,
        "disk_mb_used": lambda hosts: (hosts.total("DISK_GB") - hosts.idle("DISK_GB")) * 1024,
        "vcpus_total": lambda hosts: hosts.total("VCPU"),
        "vcpus_used": lambda hosts: hosts.total("VCPU") - hosts.idle("VCPU"),
        "num_instances": lambda hosts: hosts.instances,
        "num_io_ops": lambda hosts: hosts.io_ops,
        "io_workload": lambda hosts: hosts.io_ops,
        "failed_builds": lambda hosts: hosts.failed_builds,
        "cpu_allocation_ratio": lambda hosts: _ratio(hosts, "VCPU"),
        "ram_allocation_ratio": lambda hosts: _ratio(hosts, "MEMORY_MB"),
        "disk_allocation_ratio": lambda hosts: _ratio(hosts, "DISK_GB"),
    }
)
# Nova has these as objects of its own. A request that tests one is refused by name.
NOT_KEPT = ("numa_topology", "pci_stats", "metrics", "limits")
NAMES = frozenset((*OF_PROFILE, *_OF_NODE, *OF_USAGE, *NOT_KEPT))


def values(hosts: Hosts, path: Sequence[str]) -> list[object]:
    """Return one fact about each node, or None where it has none. ``path`` starts with a name."""
    name, *keys = path
    index = hosts.index
    rows = np.arange(len(index.roots))[hosts.rows].tolist()
    found: Sequence[object] = [None] * len(rows)
    if name in OF_USAGE:
        found = OF_USAGE[name](hosts).astype(kind_of(name)).tolist()
    elif name in OF_PROFILE:
        found = list(map(OF_PROFILE[name], index.profiles.values(hosts.rows)))
    elif name in _OF_NODE:
        nodes = (index.forest.providers.get(index.roots[row]) for row in rows)
        found = [node and _OF_NODE[name](index, node) for node in nodes]
    return [look_up(value, keys) for value in found]


def kind_of(name: str) -> type[float] | type[int]:
    """Return the type that Nova gives to one of the facts in ``OF_USAGE``."""
    return float if name.endswith("_ratio") else int


def look_up(value: object, path: Sequence[str]) -> object:
    """Follow keys into JSON text. Return None where there is nothing."""
    for step in path:
        value = _parsed(value) if isinstance(value, str) else value
        value = value.get(step) if isinstance(value, dict) else None
    return value


@functools.lru_cache(maxsize=1024)
def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
