"""Reading a RequestSpec, and writing a Selection, without building objects.

The scheduler does both for every request, and building oslo's objects would take longer. The views
are frozen, and hold only what scheduling reads.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal

from .base import DATA, NAME, NAMESPACE, VERSION, Primitive, check, parse_version
from .errors import InvalidRequest
from .fields import MAX_AMOUNT, quote
from .image_properties import ImageMetaProps
from .request_spec import RequestSpec

POLICIES = ("affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity")
MAX_ID_LENGTH = 255
MAX_EXTRA_SPECS = 512
MAX_CONSTRAINT_BYTES = 131_072
MAX_PHYSNET_BYTES = 4096  # every Selection repeats them
_CONSTRAINTS = (
    *("availability_zone", "force_hosts", "force_nodes", "ignore_hosts", "retry", "pci_requests"),
    *("requested_destination", "requested_resources", "request_level_params", "scheduler_hints"),
)


@dataclass(frozen=True, slots=True)
class FlavorView:
    """A flavor's sizes, and its extra specs as sorted pairs."""

    name: str | None
    vcpus: int
    memory_mb: int
    root_gb: int
    ephemeral_gb: int
    swap: int
    extra_specs: tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class ImageView:
    """An image without its identity, so that equal images share a cache entry."""

    disk_format: str | None
    properties: tuple[tuple[str, Hashable], ...]


@dataclass(frozen=True, slots=True)
class DestinationView:
    """Where a server must go. A host must be in one aggregate of each set in ``aggregates``."""

    host: str | None
    node: str | None
    cell_uuid: str | None
    allow_cross_cell_move: bool
    aggregates: tuple[frozenset[str], ...]
    forbidden_aggregates: frozenset[str]


@dataclass(frozen=True, slots=True)
class GroupView:
    """A server group's policy, its members, and the hosts that the caller says they are on."""

    uuid: str | None
    policy: str
    max_per_host: int
    members: tuple[str, ...]
    hosts: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class PciRequestView:
    """``count`` devices, each matching any one of ``specs``."""

    count: int
    specs: tuple[tuple[tuple[str, str | None], ...], ...]
    alias_name: str | None
    numa_policy: str | None
    requester_id: str | None
    request_id: str | None = None


@dataclass(frozen=True, slots=True)
class NetworksView:
    """The physical networks that a server is attached to, and whether any network is tunneled."""

    physnets: frozenset[str]
    tunneled: bool


@dataclass(frozen=True, slots=True)
class NetworkRequestView:
    """A port that a server is to have, or a network on which it is to get one."""

    port_id: str | None
    network_id: str | None


@dataclass(frozen=True, slots=True)
class NumaCellView:
    """One NUMA node of a guest, with its numbers of shared and of pinned CPUs."""

    memory: int
    cpus: int
    pinned_cpus: int
    pagesize: int | None
    cpu_policy: Literal["shared", "dedicated", "mixed"] | None
    cpu_thread_policy: Literal["prefer", "isolate", "require"] | None


@dataclass(frozen=True, slots=True)
class NumaView:
    """A guest's NUMA topology."""

    cells: tuple[NumaCellView, ...]
    isolates_emulator: bool
    networks: NetworksView | None  # they matter only to a guest that has cells


@dataclass(frozen=True, slots=True)
class LimitsView:
    """The most that a host may have in use. None means no limit."""

    vcpu: int | None = None
    memory_mb: int | None = None
    disk_gb: int | None = None


@dataclass(frozen=True, slots=True)
class RequestGroupView:
    """Resources that a port or a device needs, beyond the flavor's."""

    requester_id: str | None
    use_same_provider: bool
    resources: tuple[tuple[str, int], ...]
    required_traits: frozenset[str]
    forbidden_traits: frozenset[str]
    aggregates: tuple[frozenset[str], ...]
    forbidden_aggregates: frozenset[str]
    in_tree: str | None


@dataclass(frozen=True, slots=True)
class SpecView:
    """A checked RequestSpec of any version. Unset and null both read as empty."""

    version: tuple[int, int]
    instance_uuid: str | None
    num_instances: int
    project_id: str | None
    user_id: str | None
    availability_zone: str | None
    is_bfv: bool
    flavor: FlavorView
    image: ImageView | None
    image_id: str | None
    force_hosts: tuple[str, ...]
    force_nodes: tuple[str, ...]
    ignore_hosts: tuple[str, ...]
    tried: tuple[tuple[str | None, str | None], ...]
    destination: DestinationView | None
    group: GroupView | None
    hints: Mapping[str, tuple[str, ...]]
    pci_requests: tuple[PciRequestView, ...]
    limits: LimitsView
    numa: NumaView | None
    requested_resources: tuple[RequestGroupView, ...]
    root_required: frozenset[str]
    root_forbidden: frozenset[str]
    same_subtree: tuple[tuple[str, ...], ...]
    networks: tuple[NetworkRequestView, ...] = ()


_Data = Mapping[str, Any]
_EMPTY: _Data = MappingProxyType({})
_NO_LIMITS = LimitsView()


def read_spec(primitive: Any) -> SpecView:
    """Check a RequestSpec primitive as ``load`` does, and return what scheduling needs of it."""
    check(primitive, RequestSpec)
    version, spec = primitive[VERSION], primitive[DATA]
    get = spec.get
    if get("num_instances") == 0:
        raise InvalidRequest("RequestSpec.num_instances: must be at least 1.")
    _check_size(spec)
    image, retry, hints = get("image"), get("retry"), get("scheduler_hints")
    destination, group = get("requested_destination"), get("instance_group")
    devices = _child(spec, "pci_requests").get("requests")
    groups = get("requested_resources")
    params = _child(spec, "request_level_params")
    networks = _child(spec, "requested_networks").get("objects")
    return SpecView(
        version=RequestSpec.known_versions.get(version) or parse_version(version),
        instance_uuid=get("instance_uuid"),
        num_instances=get("num_instances", 1),
        project_id=_owner(spec, "project_id"),
        user_id=_owner(spec, "user_id"),
        availability_zone=get("availability_zone"),
        is_bfv=get("is_bfv", False),
        flavor=_flavor(spec),
        image=_image(image[DATA]) if image else None,
        image_id=image[DATA].get("id") if image else None,
        force_hosts=tuple(get("force_hosts") or ()),
        force_nodes=tuple(get("force_nodes") or ()),
        ignore_hosts=tuple(get("ignore_hosts") or ()),
        tried=_tried(retry[DATA]) if retry else (),
        destination=_destination(destination[DATA]) if destination else None,
        group=_group(group[DATA]) if group else None,
        hints=MappingProxyType({k: tuple(v) for k, v in hints.items()}) if hints else _EMPTY,
        pci_requests=tuple(map(_pci_request, devices)) if devices else (),
        limits=_limits(_child(spec, "limits")),
        numa=_numa(spec) if get("numa_topology") else None,
        requested_resources=tuple(map(_request_group, groups)) if groups else (),
        root_required=frozenset(params.get("root_required", ())),
        root_forbidden=frozenset(params.get("root_forbidden", ())),
        same_subtree=tuple(map(tuple, params.get("same_subtree", ()))),
        networks=tuple(map(_network_request, networks)) if networks else (),
    )


def image_view(properties: ImageMetaProps) -> ImageView:
    """Return the view of an image that has these properties."""
    return _image({"properties": properties.obj_to_primitive()})


def selection_primitive(
    *,
    compute_node_uuid: str,
    service_host: str,
    nodename: str,
    cell_uuid: str,
    availability_zone: str | None,
    allocation_request: str,
    limits: LimitsView | None = None,
    numa_limits: Primitive | None = None,
    version: str = "1.1",
    allocation_request_version: str = "1.36",
) -> Primitive:
    """Return a Selection's primitive. Version 1.0 has no zone."""
    limits = limits or _NO_LIMITS
    data: dict[str, Any] = {
        "compute_node_uuid": compute_node_uuid,
        "service_host": service_host,
        "nodename": nodename,
        "cell_uuid": cell_uuid,
        "limits": {
            NAME: "SchedulerLimits",
            NAMESPACE: "nova",
            VERSION: "1.0",
            DATA: {
                "vcpu": limits.vcpu,
                "memory_mb": limits.memory_mb,
                "disk_gb": limits.disk_gb,
                "numa_topology": numa_limits,
            },
        },
        "allocation_request": allocation_request,
        "allocation_request_version": allocation_request_version,
    }
    if version != "1.0":
        data["availability_zone"] = availability_zone
    return {NAME: "Selection", NAMESPACE: "nova", VERSION: version, DATA: data}


def numa_limits_primitive(
    cpu_ratio: float, ram_ratio: float, networks: NetworksView | None
) -> Primitive:
    """Return the NUMATopologyLimits within which nova-compute is to fit the guest."""
    data: dict[str, Any] = {"cpu_allocation_ratio": cpu_ratio, "ram_allocation_ratio": ram_ratio}
    if networks:
        data["network_metadata"] = {
            NAME: "NetworkMetadata",
            NAMESPACE: "nova",
            VERSION: "1.0",
            DATA: {"physnets": sorted(networks.physnets), "tunneled": networks.tunneled},
        }
    # A caller that sends networks knows 1.1. One that does not may know only 1.0.
    version = "1.1" if networks else "1.0"
    return {NAME: "NUMATopologyLimits", NAMESPACE: "nova", VERSION: version, DATA: data}


def _check_size(spec: _Data) -> None:
    """Refuse a spec whose constraints are too large.

    Each constraint costs the scheduler a pass over the hosts, and is kept in its caches.
    """
    flavor, image = _child(spec, "flavor"), _child(spec, "image")
    specs, properties = flavor.get("extra_specs"), _child(image, "properties")
    if specs and len(specs) > MAX_EXTRA_SPECS:
        raise InvalidRequest(f"RequestSpec.flavor.extra_specs: has over {MAX_EXTRA_SPECS} entries.")
    parts = [flavor.get("name"), specs, image.get("disk_format"), properties or None]
    if len(repr([*parts, *map(spec.get, _CONSTRAINTS)])) > MAX_CONSTRAINT_BYTES:
        raise InvalidRequest(
            "RequestSpec: its extra specs, image properties, named hosts and request groups "
            f"come to over {MAX_CONSTRAINT_BYTES:,} bytes."
        )


def _child(parent: _Data, name: str) -> _Data:
    child = parent.get(name)
    return child[DATA] if child else _EMPTY


def _owner(spec: _Data, name: str) -> str | None:
    # These are stored with the claim, so they have to fit a column in every database.
    owner: str | None = spec.get(name)
    if owner and (len(owner) > MAX_ID_LENGTH or not owner.isprintable()):
        raise InvalidRequest(
            f"RequestSpec.{name}: expected at most {MAX_ID_LENGTH} printable characters."
        )
    return owner


def _flavor(spec: _Data) -> FlavorView:
    if "flavor" not in spec:
        raise InvalidRequest("RequestSpec.flavor: is not set.")
    flavor = spec["flavor"][DATA]
    try:
        return FlavorView(
            flavor.get("name"),
            flavor["vcpus"],
            flavor["memory_mb"],
            flavor.get("root_gb", 0),
            flavor.get("ephemeral_gb", 0),
            flavor.get("swap", 0),
            tuple(sorted(flavor.get("extra_specs", _EMPTY).items())),
        )
    except KeyError as missing:
        raise InvalidRequest(f"RequestSpec.flavor.{missing.args[0]}: is not set.") from None


def _image(image: _Data) -> ImageView:
    properties = []
    for name, value in sorted(_child(image, "properties").items()):
        if name == "hw_numa_cpus":
            properties.append((name, _frozen([sorted(set(cpus)) for cpus in value])))
        elif name in ImageMetaProps.kinds:
            properties.append((name, _frozen(value)))
    return ImageView(image.get("disk_format"), tuple(properties))


def _frozen(value: Any) -> Hashable:
    if isinstance(value, dict):
        return tuple(sorted(value.items()))
    return tuple(map(_frozen, value)) if isinstance(value, (list, tuple)) else value


def _tried(retry: _Data) -> tuple[tuple[str | None, str | None], ...]:
    nodes = (node[DATA] for node in _child(retry, "hosts").get("objects", ()))
    return tuple((node.get("host"), node.get("hypervisor_hostname")) for node in nodes)


def _destination(destination: _Data) -> DestinationView:
    return DestinationView(
        host=destination.get("host"),
        node=destination.get("node"),
        cell_uuid=_child(destination, "cell").get("uuid"),
        allow_cross_cell_move=destination.get("allow_cross_cell_move", False),
        aggregates=tuple(frozenset(s.split(",")) for s in destination.get("aggregates") or ()),
        forbidden_aggregates=frozenset(destination.get("forbidden_aggregates") or ()),
    )


def _group(group: _Data) -> GroupView | None:
    # The oldest groups list "legacy" beside their real policy.
    listed = (policy for policy in group.get("policies") or () if policy != "legacy")
    policy = group.get("policy") or next(listed, None)
    if policy is None:
        return None
    if policy not in POLICIES:
        raise InvalidRequest(
            f"RequestSpec.instance_group.policy: {quote(policy)} is not one of "
            f"{', '.join(POLICIES)}."
        )
    limit = group.get("_rules", _EMPTY).get("max_server_per_host", "1")
    if not (limit.isdecimal() and len(limit) <= 10 and 1 <= int(limit) <= MAX_AMOUNT):
        raise InvalidRequest(
            "RequestSpec.instance_group._rules['max_server_per_host']: "
            f"expected a whole number from 1 to {MAX_AMOUNT}, not {quote(limit)}."
        )
    members, hosts = tuple(group.get("members") or ()), tuple(group.get("hosts") or ())
    return GroupView(group.get("uuid"), policy, int(limit), members, hosts)


def _pci_request(primitive: Primitive) -> PciRequestView:
    request = primitive[DATA]
    if "count" not in request:
        raise InvalidRequest("RequestSpec.pci_requests.requests: a request's count is not set.")
    return PciRequestView(
        count=request["count"],
        specs=tuple(tuple(sorted(spec.items())) for spec in request.get("spec", ())),
        alias_name=request.get("alias_name"),
        numa_policy=request.get("numa_policy"),
        requester_id=request.get("requester_id"),
        request_id=request.get("request_id"),
    )


def _network_request(primitive: Primitive) -> NetworkRequestView:
    return NetworkRequestView(primitive[DATA].get("port_id"), primitive[DATA].get("network_id"))


def _numa(spec: _Data) -> NumaView | None:
    topology, networks = _child(spec, "numa_topology"), None
    if not (cells := topology.get("cells")):
        return None
    if spec.get("network_metadata"):
        named = _child(spec, "network_metadata")
        networks = NetworksView(frozenset(named.get("physnets", ())), named.get("tunneled", False))
        if len(repr(networks.physnets)) > MAX_PHYSNET_BYTES:
            raise InvalidRequest(
                f"RequestSpec.network_metadata.physnets: come to over {MAX_PHYSNET_BYTES:,} bytes."
            )
    isolates = topology.get("emulator_threads_policy") == "isolate"
    return NumaView(tuple(_numa_cell(cell[DATA]) for cell in cells), isolates, networks)


def _numa_cell(cell: _Data) -> NumaCellView:
    if "memory" not in cell:
        raise InvalidRequest("RequestSpec.numa_topology.cells: a cell's memory is not set.")
    return NumaCellView(
        memory=cell["memory"],
        cpus=len(set(cell.get("cpuset", ()))),
        pinned_cpus=len(set(cell.get("pcpuset", ()))),
        pagesize=cell.get("pagesize"),
        cpu_policy=cell.get("cpu_policy"),
        cpu_thread_policy=cell.get("cpu_thread_policy"),
    )


def _limits(limits: _Data) -> LimitsView:
    values = limits.get("vcpu"), limits.get("memory_mb"), limits.get("disk_gb")
    return _NO_LIMITS if values == (None, None, None) else LimitsView(*values)


def _request_group(primitive: Primitive) -> RequestGroupView:
    group = primitive[DATA]
    return RequestGroupView(
        requester_id=group.get("requester_id"),
        use_same_provider=group.get("use_same_provider", True),
        resources=tuple(sorted(group.get("resources", _EMPTY).items())),
        required_traits=frozenset(group.get("required_traits", ())),
        forbidden_traits=frozenset(group.get("forbidden_traits", ())),
        aggregates=tuple(map(frozenset, group.get("aggregates", ()))),
        forbidden_aggregates=frozenset(group.get("forbidden_aggregates", ())),
        in_tree=group.get("in_tree"),
    )
