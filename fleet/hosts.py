"""The hosts of a fleet file."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Generic, TypeVar

from ..settings.options import DefaultSettings
from .aggregates import AggregateReader
from .hardware import read_cpu_info, read_hypervisor, read_pci_pools
from .identity import Register, count_of, names_of
from .instances import InstanceReader
from .model import FleetFaults, FleetHost, FleetHypervisor
from .node import Node
from .resources import read_inventories, read_traits

MAX_HOSTS = 200_000

_KEYS = (
    *("name", "inventories", "traits", "zone", "aggregates", "instances", "count", "start"),
    *("uuid", "service_uuid", "disabled", "down", "hypervisor", "faults", "numa_cells"),
    *("pci_pools", "cpu_info"),
)

T = TypeVar("T")


class _Shared(Generic[T]):
    """Reads each distinct value once. A large fleet has few kinds of machine."""

    def __init__(self, read: Callable[[Node], T]) -> None:
        self._read = read
        self._seen: dict[object, T] = {}

    def __call__(self, node: Node) -> T:
        key = node.value
        if isinstance(key, dict):
            key = tuple((k, *v.items()) if isinstance(v, dict) else (k, v) for k, v in key.items())
        elif isinstance(key, list):
            key = tuple(key)
        try:
            return self._seen[key]
        except KeyError:
            return self._seen.setdefault(key, self._read(node))
        except TypeError:  # nested more deeply than it should be, which reading will say
            return self._read(node)


class HostReader:
    def __init__(
        self, hypervisor: FleetHypervisor, aggregates: AggregateReader, instances: InstanceReader
    ) -> None:
        self._hypervisor = hypervisor
        self._aggregates = aggregates
        self._instances = instances
        self._hosts = Register("host")
        self._services = Register("service")
        self._inventories = _Shared(partial(read_inventories, nova=DefaultSettings()))
        self._traits = _Shared(read_traits)

    def read(self, node: Node) -> tuple[FleetHost, ...]:
        entries = [(entry, entry.fields(_KEYS, "host")) for entry in node.items()]
        total = 0
        for entry, fields in entries:
            count = count_of(fields, MAX_HOSTS)
            total += count
            if total > MAX_HOSTS:
                entry.fail(f"the fleet passes the limit of {MAX_HOSTS:,} hosts.")
            self._instances.expect(_instance_entries(fields), count)
        return tuple(host for entry, fields in entries for host in self._expand(entry, fields))

    def _expand(self, entry: Node, fields: Mapping[str, Node]) -> Iterator[FleetHost]:
        if "name" not in fields:
            entry.fail("a host needs a name.")
        if "inventories" not in fields or not fields["inventories"].value:
            entry.fail("needs inventories, such as {VCPU: 32, MEMORY_MB: 131072, DISK_GB: 1000}.")
        names = names_of(fields, count_of(fields, MAX_HOSTS))
        self._aggregates.join(names, fields)
        inventories = self._inventories(fields["inventories"])
        hypervisor = read_hypervisor(fields.get("hypervisor"), self._hypervisor)
        if "cpu_info" in fields:
            hypervisor = replace(hypervisor, cpu_info=read_cpu_info(fields["cpu_info"]))
        if "pci_pools" in fields:
            pools = read_pci_pools(fields["pci_pools"], inventories)
            hypervisor = replace(hypervisor, pci_pools=tuple(pools))
            inventories = {**inventories, **{p.resource_class: n for p, n in pools.items()}}
        instances = _instance_entries(fields)
        host = partial(
            FleetHost,
            disabled="disabled" in fields and fields["disabled"].flag(),
            down="down" in fields and fields["down"].flag(),
            numa_cells=fields["numa_cells"].whole(0, 1024) if "numa_cells" in fields else 0,
            inventories=inventories,
            traits=self._traits(fields["traits"]) if "traits" in fields else frozenset[str](),
            hypervisor=hypervisor,
            faults=_read_faults(fields.get("faults")),
        )
        for name in names:
            self._hosts.take_name(name, fields["name"])
            yield host(
                name=name,
                uuid=self._hosts.take_uuid(name, fields.get("uuid"), entry),
                service_uuid=self._services.take_uuid(name, fields.get("service_uuid"), entry),
                instances=self._instances.read(instances, name, inventories),
            )


def _read_faults(node: Node | None) -> FleetFaults:
    fields = node.fields(("fail_builds", "build_seconds")) if node else {}
    return FleetFaults(
        fail_builds="fail_builds" in fields and fields["fail_builds"].flag(),
        build_seconds=fields["build_seconds"].number() if "build_seconds" in fields else 0.0,
    )


def _instance_entries(fields: Mapping[str, Node]) -> list[Node]:
    return fields["instances"].items() if "instances" in fields else []
