"""The hosts of a fleet file."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import cast, get_args

from ...providers.provider import Provider
from ...settings.sections.fake import ReportFault
from ..model import FleetFaults, FleetHost, FleetHypervisor
from .aggregates import AggregateReader
from .hardware import read_cpu_info, read_hypervisor, read_pci_pools
from .instances import InstanceReader
from .naming import NameRegistry, count_of, names_of
from .trees import MAX_PROVIDERS, PROVIDER_KEYS, Fields, TreeReader
from .value import Value, normal_key

MAX_HOSTS = 200_000

_NODE_KEYS = (*PROVIDER_KEYS, "instances", "resource_class")
_KEYS = (
    *_NODE_KEYS,
    *("zone", "nodes", "service_uuid", "cell_uuid", "disabled", "disabled_reason", "down"),
    *("forced_down", "hypervisor", "cpu_info", "pci_pools", "faults", "numa_cells"),
)
_OF_ONE_NODE = ("inventories", "children", "instances", "resource_class", "uuid")

Entry = tuple[Value, Fields]
Listing = tuple[list[Provider], list[Value]]
"""A node's tree, and the entries of the instances on it."""


class HostReader:
    """Reads the list of hosts, with their nodes and instances."""

    def __init__(
        self,
        hypervisor: FleetHypervisor,
        aggregates: AggregateReader,
        trees: TreeReader,
        instances: InstanceReader,
    ) -> None:
        self._hypervisor = hypervisor
        self._aggregates = aggregates
        self._trees = trees
        self._instances = instances
        self._hosts = NameRegistry("host")
        self._services = NameRegistry("service")

    def read(self, node: Value) -> tuple[FleetHost, ...]:
        """Return every host. The limits on counts are checked before any host is made."""
        entries = [(entry, entry.fields(_KEYS, "host")) for entry in node.items()]
        total = 0
        for entry, fields in entries:
            count = count_of(fields, MAX_HOSTS)
            total += count
            if total > MAX_HOSTS:
                entry.fail(f"the fleet passes the limit of {MAX_HOSTS:,} hosts.")
            for root, its in _nodes(entry, fields):
                nodes = count if its is fields else count * count_of(its, MAX_PROVIDERS)
                self._trees.expect(root, its, nodes)
                self._instances.expect(_instance_entries(its), nodes)
        # Instances come last, as one may hold something on a provider that is listed later.
        hosts = [host for entry, fields in entries for host in self._expand(entry, fields)]
        for host, _ in hosts:
            self._instances.add_providers(host.providers)
        return tuple(self._populate(host, listings) for host, listings in hosts)

    def _expand(self, entry: Value, fields: Fields) -> Iterator[tuple[FleetHost, list[Listing]]]:
        """Yield each host that one entry stands for, with its nodes but no instances yet."""
        if "name" not in fields:
            entry.fail("a host needs a name.")
        names = names_of(fields, count_of(fields, MAX_HOSTS))
        shared_aggregates = self._aggregates.join(names, fields)
        shared_traits = self._trees.traits(fields)
        hypervisor = read_hypervisor(fields.get("hypervisor"), self._hypervisor)
        if "cpu_info" in fields:
            hypervisor = replace(hypervisor, cpu_info=read_cpu_info(fields["cpu_info"]))
        kinds = []
        for root, its in _nodes(entry, fields):
            inventories = self._trees.node_inventories(its)
            if its is fields and not (inventories or "children" in fields):
                root.fail("needs inventories, such as {VCPU: 32, MEMORY_MB: 131072}.")
            if "pci_pools" in fields:
                pools = read_pci_pools(fields["pci_pools"], inventories)
                hypervisor = replace(hypervisor, pci_pools=tuple(pools))
                inventories = {**inventories, **{p.resource_class: n for p, n in pools.items()}}
            traits, aggregates = shared_traits, shared_aggregates
            if its is not fields:
                traits |= self._trees.traits(its)
                aggregates |= self._aggregates.uuids(its)
            kinds.append((root, its, (inventories, traits, aggregates), _instance_entries(its)))
        host = _host_of(fields, hypervisor)
        for name in names:
            self._hosts.take_name(name, fields["name"])
            listings = [
                (self._trees.tree(node, root, its, *contents), instances)
                for root, its, contents, instances in kinds
                for node in ([name] if its is fields else _node_names(root, its, name))
            ]
            service_uuid = self._services.take_uuid(name, fields.get("service_uuid"), entry)
            providers = tuple(provider for tree, _ in listings for provider in tree)
            yield host(name=name, service_uuid=service_uuid, providers=providers), listings

    def _populate(self, host: FleetHost, listings: list[Listing]) -> FleetHost:
        """Return the host with the instances of its nodes."""
        instances = tuple(
            instance
            for tree, entries in listings
            if entries
            for instance in self._instances.read(entries, tree, self._aggregates.of(host.name))
        )
        return replace(host, instances=instances) if instances else host


def _host_of(fields: Fields, hypervisor: FleetHypervisor) -> partial[FleetHost]:
    """Return a constructor with the fields that all the hosts of one entry share."""
    reason = fields["disabled_reason"].text() if "disabled_reason" in fields else None
    disabled, down, forced_down = (
        key in fields and fields[key].flag() for key in ("disabled", "down", "forced_down")
    )
    if reason and not disabled:
        fields["disabled_reason"].fail("needs disabled: true.")
    return partial(
        FleetHost,
        cell_uuid=fields["cell_uuid"].uuid() if "cell_uuid" in fields else None,
        disabled=disabled,
        disabled_reason=reason,
        down=down,
        forced_down=forced_down,
        numa_cells=fields["numa_cells"].whole(0, 1024) if "numa_cells" in fields else 0,
        hypervisor=hypervisor,
        faults=_read_faults(fields.get("faults")),
    )


def _nodes(entry: Value, fields: Fields) -> list[Entry]:
    """Return the entries of a host's nodes. A host that lists none is its own single node."""
    if "nodes" not in fields:
        return [(entry, fields)]
    for key in _OF_ONE_NODE:
        if key in fields:
            fields[key].fail("on a host with nodes, this belongs to each node.")
    return [(node, node.fields(_NODE_KEYS, "node")) for node in fields["nodes"].items()]


def _node_names(entry: Value, fields: Fields, host: str) -> list[str]:
    if "name" not in fields:
        entry.fail("a node needs a name.")
    return names_of(fields, count_of(fields, MAX_PROVIDERS), host)


def _read_faults(node: Value | None) -> FleetFaults:
    keys = ("fail_builds", "build_seconds", "fail_reports", "report_seconds")
    fields = node.fields(keys) if node else {}
    return FleetFaults(
        fail_builds="fail_builds" in fields and fields["fail_builds"].flag(),
        build_seconds=fields["build_seconds"].number() if "build_seconds" in fields else 0.0,
        fail_reports=_report_fault(fields["fail_reports"]) if "fail_reports" in fields else None,
        report_seconds=fields["report_seconds"].number() if "report_seconds" in fields else 0.0,
    )


def _report_fault(node: Value) -> ReportFault:
    if (fault := normal_key(node.text())) not in get_args(ReportFault):
        node.expected(f"one of {', '.join(get_args(ReportFault))}")
    return cast(ReportFault, fault)


def _instance_entries(fields: Fields) -> list[Value]:
    return fields["instances"].items() if "instances" in fields else []
