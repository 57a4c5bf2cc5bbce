"""The hosts of a fleet file."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast, get_args

from ...providers.host import PciPool
from ...providers.numa.cells import HostCell, traits_of
from ...providers.numa.pinning import NodePinnings
from ...providers.provider import Inventory
from ...settings.sections.fake import ReportFault
from ..model import FleetFaults, FleetHost, FleetHypervisor, FleetInstance
from .aggregates import AggregateReader
from .cells import is_described, read_cells, split_cells, totals_of
from .hardware import read_cpu_info, read_hypervisor, read_pci_pools
from .instances import InstanceReader, ParsedNode
from .naming import NameRegistry, count_of, names_of
from .trees import MAX_PROVIDERS, PROVIDER_KEYS, Fields, TreeReader
from .value import Value, normal_key

MAX_HOSTS = 200_000

_NODE_KEYS = (*PROVIDER_KEYS, "instances", "resource_class", "numa_cells", "pci_pools")
_KEYS = (
    *_NODE_KEYS,
    *("zone", "nodes", "service_uuid", "cell_uuid", "disabled", "disabled_reason", "down"),
    *("forced_down", "hypervisor", "cpu_info", "faults"),
)
_OF_ONE_NODE = ("inventories", "children", "instances", "resource_class", "uuid")

_NO_HARDWARE = NodePinnings("")

Entry = tuple[Value, Fields]


class _NodeKind(NamedTuple):
    """What all the nodes of one entry have in common."""

    entry: Value
    fields: Fields
    contents: tuple[Mapping[str, Inventory], frozenset[str], frozenset[str]]
    hardware: NodePinnings
    is_strict: bool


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

    def _expand(self, entry: Value, fields: Fields) -> Iterator[tuple[FleetHost, list[ParsedNode]]]:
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
            inventories, hardware = self._hardware(its, fields)
            if its is fields and not (inventories or "children" in fields):
                root.fail("needs inventories, such as {VCPU: 32, MEMORY_MB: 131072}.")
            pools = hardware.pools
            counts = {str(p.resource_class): Inventory(p.free, max_unit=p.free) for p in pools}
            is_the_hosts = its is fields or "pci_pools" not in its
            if pools and is_the_hosts and all(pool.numa_node is None for pool in pools):
                # Inventory alone counts these, and the agent has nothing to report.
                unplaced = tuple(PciPool(str(p.resource_class), p.attributes) for p in pools)
                hypervisor = replace(hypervisor, pci_pools=unplaced)
                hardware = replace(hardware, pools=())
            traits, aggregates = shared_traits, shared_aggregates
            if implied := traits_of(hardware.cells):
                traits |= implied
            if its is not fields:
                traits |= self._trees.traits(its)
                aggregates |= self._aggregates.uuids(its)
            contents = {**inventories, **counts} if counts else inventories, traits, aggregates
            is_strict = is_described(its.get("numa_cells") or fields.get("numa_cells"))
            kinds.append(_NodeKind(root, its, contents, hardware, is_strict))
        host = _host_of(fields, hypervisor)
        for name in names:
            self._hosts.take_name(name, fields["name"])
            listings = [
                self._node(node, kind)
                for kind in kinds
                for node in (
                    [name] if kind.fields is fields else _node_names(kind.entry, kind.fields, name)
                )
            ]
            service_uuid = self._services.take_uuid(name, fields.get("service_uuid"), entry)
            providers = tuple(provider for node in listings for provider in node.tree)
            yield host(name=name, service_uuid=service_uuid, providers=providers), listings

    def _hardware(self, node: Fields, host: Fields) -> tuple[Mapping[str, Inventory], NodePinnings]:
        """Return a node's inventories apart from its devices, and its cells and pools."""
        inventories, cells = self._trees.node_inventories(node), tuple[HostCell, ...]()
        if listed := node.get("numa_cells") or host.get("numa_cells"):
            totals = self._trees.totals(node, inventories)
            cells = (read_cells if is_described(listed) else split_cells)(listed, totals)
            sums = {name: amount for name, amount in totals_of(cells).items() if amount}
            for name, amount in sums.items():
                if amount > totals[name] > 0 and not self._instances.overcommit:
                    listed.fail(f"the cells have {amount} {name}, but the host has {totals[name]}.")
            if unlisted := {name: amount for name, amount in sums.items() if not totals[name]}:
                inventories = {**inventories, **self._trees.default_inventories(listed, unlisted)}
        devices = node.get("pci_pools") or host.get("pci_pools")
        pools = read_pci_pools(devices, inventories, [c.id for c in cells]) if devices else ()
        return inventories, NodePinnings("", cells, pools) if cells or pools else _NO_HARDWARE

    def _node(self, name: str, kind: _NodeKind) -> ParsedNode:
        tree = self._trees.tree(name, kind.entry, kind.fields, *kind.contents)
        hardware = kind.hardware if kind.hardware is _NO_HARDWARE else kind.hardware.on(tree)
        return ParsedNode(tree, hardware, kind.is_strict, _instance_entries(kind.fields))

    def _populate(self, host: FleetHost, nodes: list[ParsedNode]) -> FleetHost:
        """Return the host with the instances of its nodes, and where those are pinned."""
        instances, pinnings = list[FleetInstance](), []
        for node in nodes:
            held = node.hardware
            if node.instances:
                aggregates = self._aggregates.of(host.name)
                found, held = self._instances.read(node, aggregates, host.hypervisor.pci_pools)
                instances += found
            if held.cells or held.pools:
                pinnings.append(held)
        if not (instances or pinnings):
            return host
        cells = len(pinnings[0].cells) if pinnings else 0
        return replace(host, instances=tuple(instances), pinnings=tuple(pinnings), numa_cells=cells)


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
        numa_cells=0,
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
