"""The filter for extra specs that test a host's capabilities, named as in Nova's HostState."""

import functools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType

import numpy as np
import os_traits

from ...providers import FloatArray, Hosts, Mask, Provider
from ...providers.index.index import Index, Profile
from ..request.query import Query
from .base import Compound, Filter, Reason
from .conditions import condition


def _ratio(hosts: Hosts, resource_class: str) -> FloatArray:
    return (hosts.oversold(resource_class) / np.maximum(hosts.total(resource_class), 1)).round(9)


_OF_PROFILE: Mapping[str, Callable[[Profile], object]] = MappingProxyType(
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
    }
)
_OF_COLUMNS: Mapping[str, Callable[[Hosts], FloatArray]] = MappingProxyType(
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
# Nova tests these even without the prefix. No host has them here, so that is a refusal by name.
_NOT_KEPT = ("host_ip", "numa_topology", "pci_stats", "metrics", "limits", "service", "stats")
_NAMES = frozenset((*_OF_PROFILE, *_OF_NODE, *_OF_COLUMNS, *_NOT_KEPT))


class ComputeCapabilitiesFilter(Compound):
    """Hosts that have every capability that the flavor's extra specs ask for."""

    def parts(self, query: Query) -> Iterator[Filter]:
        for key, wanted in query.flavor.extra_specs:
            if key == "hw:maxphysaddr_bits":
                yield Capability(key, ("cpu_info", "maxphysaddr", "bits"), f">= {wanted}")
            elif key.startswith("capabilities:") or key in _NAMES:
                yield Capability(key, key.removeprefix("capabilities:").split(":"), wanted)


class Capability(Filter):
    """Hosts that meet one extra spec about a capability."""

    def __init__(self, key: str, path: Sequence[str], wanted: str) -> None:
        self.name, *self.path = path
        self.test, self.key = condition(key, wanted), (Capability, *path, wanted)
        # A bare metal node's own capabilities reach the scheduler as traits.
        self.trait = os_traits.normalize_name(f"CAPABILITY_{self.name}_{wanted}")
        self.is_kept = self.name in _NAMES and self.name not in _NOT_KEPT
        self.follows_usage = self.name in _OF_COLUMNS
        text = f"the host does not meet the flavor's {key[:80]!r} of {wanted[:80]!r}"
        self.reason = Reason("host.capabilities", text)

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        if self.name in _OF_COLUMNS:
            distinct, places = np.unique(_OF_COLUMNS[self.name](hosts), return_inverse=True)
            kind = float if self.name.endswith("_ratio") else int
            return np.array([self._met_by(kind(value)) for value in distinct], np.bool_)[places]
        if self.name in _OF_NODE:
            return hosts.remembered(self.key, self._by_node)
        if self.name not in _NAMES and not self.path:
            return hosts.index.traits.where(lambda names: self.trait in names.root, hosts.rows)
        read = _OF_PROFILE.get(self.name, lambda host: None)
        return hosts.where(lambda host: self._met_by(read(host)), self.key)

    def miss(self, host: Hosts, query: Query) -> str:
        if self.is_kept:
            return self.reason.text
        name = repr(self.name[:80])
        if self.name in _NOT_KEPT or self.path:
            return f"the flavor asks about {name}, which kilonova does not know of any host"
        return f"it lacks the capability {name}, or the trait {self.trait[:160]} for it"

    def _by_node(self, every: Hosts) -> Mask:
        index, read = every.index, _OF_NODE[self.name]
        nodes = map(index.forest.providers.get, index.roots)
        return np.array([bool(n and self._met_by(read(index, n))) for n in nodes], np.bool_)

    def _met_by(self, value: object) -> bool:
        found = look_up(value, self.path)
        return found is not None and self.test(str(found))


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
