"""Translating to and from the legacy dicts of scheduler RPC 4.0 to 4.4.

No other module reads or writes those dicts. Kilo and Liberty flatten objects into plain dicts,
while a newer client that is capped at 4.0 leaves them as primitives. Either form is accepted
wherever an object can appear.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from .base import DATA, NAME, NovaObject, Primitive, load
from .coercion import as_dict, as_list, build
from .constraints import SchedulerLimits, SchedulerRetries
from .errors import InvalidRequest
from .flavor import Flavor
from .glance import FORMER_NAMES, without_unreadable
from .image import ImageMeta
from .instance_group import InstanceGroup
from .request_spec import RequestSpec
from .selection import Selection
from .spec_view import LimitsView, SpecView, read_spec

_Dict = Mapping[str, Any]

_SIZES = ("vcpus", "memory_mb", "root_gb", "ephemeral_gb")
_INSTANCE_FIELDS = ("project_id", "user_id", "availability_zone")
_HOST_LISTS = ("force_hosts", "force_nodes", "ignore_hosts")
_INSTANCE = "request_spec.instance_properties"


def spec_from_legacy(request_spec: object, filter_properties: object) -> RequestSpec:
    """Make a RequestSpec from the two dicts that ``select_destinations`` 4.0 takes."""
    request = as_dict(request_spec, "request_spec")
    filters = as_dict(filter_properties, "filter_properties")
    instance = _instance(request.get("instance_properties"))
    uuids = as_list(request.get("instance_uuids"), "request_spec.instance_uuids")
    image = request.get("image")
    values = {
        "instance_uuid": instance.get("uuid") or next(iter(uuids), None),
        "num_instances": request.get("num_instances", len(uuids) or 1),
        "flavor": _flavor(request, filters, instance),
        "image": None
        if image in (None, {})
        else ImageMeta.from_glance(_without_unreadable_properties(image)),
        "numa_topology": _numa_topology(instance.get("numa_topology")),
        "pci_requests": _pci_requests(instance.get("pci_requests") or filters.get("pci_requests")),
        "retry": _retry(filters.get("retry")),
        "limits": _limits(filters.get("limits"), "filter_properties.limits"),
        "instance_group": _group(filters),
        "scheduler_hints": _hints(filters.get("scheduler_hints")),
        "requested_destination": filters.get("requested_destination"),
        **{name: instance.get(name) for name in _INSTANCE_FIELDS},
        **{name: _names(filters.get(name)) for name in _HOST_LISTS},
    }
    return build(RequestSpec, values, "RequestSpec")


def spec_to_legacy(spec: RequestSpec) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return ``request_spec`` and ``filter_properties``, ready for JSON.

    Raises ``InvalidRequest`` if the request has a constraint that they have no place for.
    """
    primitive = spec.obj_to_primitive()
    view, data = read_spec(primitive), primitive[DATA]
    if lost := list(_inexpressible(spec, view)):
        raise InvalidRequest(
            f"Scheduler RPC 4.0 cannot say {', '.join(lost)}. "
            "Raise [upgrade_levels] scheduler to 4.3 or later."
        )
    instance = {
        "uuid": view.instance_uuid,
        "numa_topology": data.get("numa_topology"),
        "pci_requests": data.get("pci_requests"),
        **{name: getattr(view, name) for name in _INSTANCE_FIELDS},
        **{name: getattr(view.flavor, name) for name in _SIZES},
    }
    request = {
        "num_instances": view.num_instances,
        "instance_properties": instance,
        "instance_type": data["flavor"],
        "image": _glance_image(data.get("image")),
    }
    return request, _filter_properties(view, data)


def destination_dict(
    host: str, nodename: str, limits: LimitsView | None = None, numa_limits: object = None
) -> dict[str, Any]:
    """Return one entry of the reply to a caller that does not take Selections."""
    numa = {"numa_topology": numa_limits} if numa_limits else {}
    return {
        "host": host,
        "nodename": nodename,
        "limits": _limits_dict(limits or LimitsView()) | numa,
    }


def selection_from_legacy(destination: object) -> Selection:
    """Make a Selection from one entry of a legacy reply, which has only host, node and limits."""
    entry = as_dict(destination, "destination")
    for key in ("host", "nodename"):
        if not isinstance(entry.get(key), str):
            raise InvalidRequest(f"destination.{key}: expected a string.")
    limits = _limits(entry.get("limits"), "destination.limits")
    return Selection(service_host=entry["host"], nodename=entry["nodename"], limits=limits)


def _instance(source: object) -> _Dict:
    instance = as_dict(source, _INSTANCE)
    return as_dict(instance.get(DATA), _INSTANCE) if NAME in instance else instance


def _flavor(request: _Dict, filters: _Dict, instance: _Dict) -> Flavor:
    """Return the first flavor given. In a resize the request's is new, and the instance's old."""
    given = request.get("instance_type") or filters.get("instance_type") or instance.get("flavor")
    if not given:
        prefix = "instance_type_"
        stored = as_dict(instance.get("system_metadata"), f"{_INSTANCE}.system_metadata")
        given = {k.removeprefix(prefix): v for k, v in stored.items() if str(k).startswith(prefix)}
        given |= {name: instance[name] for name in _SIZES if name in instance}
    flavor = build(Flavor, given, "request_spec.instance_type")
    for name in ("vcpus", "memory_mb"):
        if name not in flavor:
            raise InvalidRequest(f"request_spec.instance_type.{name}: is not set.")
    return flavor


def _decoded(value: object, where: str) -> Any:
    """Read a column that came straight from the database, where it is kept as JSON."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        raise InvalidRequest(f"{where}: is a string, but not valid JSON.") from None


def _numa_topology(source: object) -> Any:
    return _decoded(source, f"{_INSTANCE}.numa_topology") or None


def _pci_requests(source: object) -> Any:
    requests = _decoded(source, f"{_INSTANCE}.pci_requests")
    return {"requests": requests} if isinstance(requests, list) else requests


def _names(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _retry(source: object) -> SchedulerRetries | None:
    where = "filter_properties.retry"
    retry = as_dict(source, where)
    if not retry:
        return None
    if NAME in retry:
        return load(retry, SchedulerRetries)
    nodes = []
    for pair in as_list(retry.get("hosts"), f"{where}.hosts"):
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise InvalidRequest(f"{where}.hosts: expected [host, node] pairs.")
        nodes.append({"host": pair[0], "hypervisor_hostname": pair[1]})
    values = {"num_attempts": retry.get("num_attempts", 1), "hosts": {"objects": nodes}}
    return build(SchedulerRetries, values, where)


def _limits(source: object, where: str) -> SchedulerLimits:
    values = dict(as_dict(source, where))
    if NAME not in values:
        values = dict.fromkeys(SchedulerLimits.fields) | values
        # A limit is a total times a ratio, so it may have a fraction.
        values |= {name: v // 1 for name, v in values.items() if isinstance(v, float)}
        numa = _decoded(values["numa_topology"], f"{where}.numa_topology")
        values["numa_topology"] = numa or None
    return build(SchedulerLimits, values, where)


def _group(filters: _Dict) -> InstanceGroup | None:
    if group := filters.get("instance_group"):
        return build(InstanceGroup, group, "filter_properties.instance_group")
    policies = as_list(_names(filters.get("group_policies")), "filter_properties.group_policies")
    if not policies:
        return None
    values = {
        "uuid": filters.get("group_uuid"),
        "policy": next((policy for policy in policies if policy != "legacy"), None),
        "policies": policies,
        "hosts": _names(filters.get("group_hosts")) or [],
        "members": filters.get("group_members") or [],
    }
    return build(InstanceGroup, values, "filter_properties.group")


def _hints(source: object) -> dict[str, list[Any]]:
    hints = as_dict(source, "filter_properties.scheduler_hints")
    return {
        name: list(hint) if isinstance(hint, list | tuple) else [hint]
        for name, hint in hints.items()
        if hint is not None
    }


def _inexpressible(spec: RequestSpec, view: SpecView) -> Iterator[str]:
    """Yield the name of each constraint that the legacy dicts have no place for."""
    if view.is_bfv:
        yield "is_bfv"
    if view.requested_resources:
        yield "requested_resources"
    if view.root_required or view.root_forbidden or view.same_subtree:
        yield "request_level_params"
    if view.group and view.group.max_per_host != 1:
        yield "instance_group's max_server_per_host"
    # A host's NUMA nodes are matched to networks only for a guest that has a topology.
    networks: NovaObject | None = spec.set_fields().get("network_metadata")
    if view.numa and networks and any(networks.set_fields().values()):
        yield "network_metadata"


def _without_unreadable_properties(image: Any) -> Any:
    if isinstance(image, dict) and isinstance(image.get("properties"), dict):
        return image | {"properties": without_unreadable(image["properties"])}
    return image


def _glance_image(primitive: Primitive | None) -> dict[str, Any]:
    if primitive is None:
        return {}
    image = dict(primitive[DATA])
    properties = dict(image["properties"][DATA]) if "properties" in image else {}
    # A scheduler reads these three only in Glance's spelling, one item to a property.
    for trait in properties.pop("traits_required", ()):
        properties[f"trait:{trait}"] = "required"
    for node, memory in enumerate(properties.pop("hw_numa_mem", ())):
        properties[f"hw_numa_mem.{node}"] = str(memory)
    for node, cpus in enumerate(properties.pop("hw_numa_cpus", ())):
        properties[f"hw_numa_cpus.{node}"] = ",".join(map(str, sorted(cpus)))
    # Kilo's image filter knows only the former names.
    for former in ("architecture", "hypervisor_type", "hypervisor_version_requires", "vm_mode"):
        if FORMER_NAMES[former] in properties:
            properties[former] = properties[FORMER_NAMES[former]]
    return image | {"properties": properties}


def _filter_properties(view: SpecView, data: _Dict) -> dict[str, Any]:
    filters: dict[str, Any] = {
        # Old filters read the flavor from here, and not from the request.
        "instance_type": data["flavor"],
        "limits": _limits_dict(view.limits),
        "scheduler_hints": {
            name: hint[0] if len(hint) == 1 else list(hint) for name, hint in view.hints.items()
        },
        **{name: data[name] for name in (*_HOST_LISTS, "requested_destination") if data.get(name)},
    }
    if data.get("limits") and (numa := data["limits"][DATA].get("numa_topology")):
        filters["limits"]["numa_topology"] = numa
    if data.get("retry"):
        attempts = data["retry"][DATA].get("num_attempts", 1)
        filters["retry"] = {"num_attempts": attempts, "hosts": [list(pair) for pair in view.tried]}
    if group := view.group:
        filters |= {
            "group_updated": True,
            "group_uuid": group.uuid,
            "group_policies": [group.policy],
            "group_hosts": list(group.hosts),
            "group_members": list(group.members),
        }
    return filters


def _limits_dict(limits: LimitsView) -> dict[str, Any]:
    values = {"vcpu": limits.vcpu, "memory_mb": limits.memory_mb, "disk_gb": limits.disk_gb}
    return {name: value for name, value in values.items() if value is not None}
