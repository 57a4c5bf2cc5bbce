"""A RequestSpec primitive as the payload of Nova's two notification formats."""

from typing import Any

from ..wire.envelope import Json

_DATA = "nova_object.data"

# For each object: its payload's name and version, and the fields that are copied to it.
_PAYLOADS = {
    "RequestSpec": (
        "RequestSpecPayload 1.1",
        "instance_uuid project_id user_id availability_zone flavor ignore_hosts instance_group"
        " image numa_topology pci_requests num_instances requested_destination retry"
        " scheduler_hints",
    ),
    "Flavor": (
        "FlavorPayload 1.4",
        "flavorid memory_mb vcpus root_gb ephemeral_gb name swap rxtx_factor vcpu_weight disabled"
        " is_public extra_specs projects description",
    ),
    "ImageMeta": (
        "ImageMetaPayload 1.0",
        "id name status visibility protected checksum owner size virtual_size container_format"
        " disk_format created_at updated_at tags direct_url min_ram min_disk properties",
    ),
    "ImageMetaProps": ("ImageMetaPropsPayload 1.20", ""),
    "InstanceGroup": (
        "ServerGroupPayload 1.1",
        "uuid name user_id project_id policies members hosts policy",
    ),
    "InstanceNUMATopology": ("InstanceNUMATopologyPayload 1.0", "cells emulator_threads_policy"),
    "InstanceNUMACell": (
        "InstanceNUMACellPayload 1.2",
        "id cpuset pcpuset cpuset_reserved memory pagesize cpu_topology cpu_pinning_raw cpu_policy"
        " cpu_thread_policy",
    ),
    "VirtCPUTopology": ("VirtCPUTopologyPayload 1.0", "sockets cores threads"),
    "InstancePCIRequests": ("InstancePCIRequestsPayload 1.0", "requests"),
    "InstancePCIRequest": (
        "InstancePCIRequestPayload 1.1",
        "count spec alias_name request_id numa_policy",
    ),
    "Destination": ("DestinationPayload 1.0", "aggregates"),
    "CellMapping": ("CellMappingPayload 2.0", "uuid name disabled"),
    "SchedulerRetries": ("SchedulerRetriesPayload 1.0", "num_attempts"),
}


def versioned_payload(spec: Json) -> Json:
    """Return a RequestSpecPayload."""
    instance_uuid = spec[_DATA].get("instance_uuid")

    def convert(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [convert(item) for item in value]
        if not _is_object(value):
            return value
        kind, data = value["nova_object.name"], value[_DATA]
        title, copied = _PAYLOADS[kind]
        name, version = title.split()
        fields = {field: data.get(field) for field in copied.split()}
        fields |= _derived_fields(kind, data, instance_uuid)
        return {
            "nova_object.name": name,
            "nova_object.namespace": "nova",
            "nova_object.version": version,
            _DATA: {field: convert(item) for field, item in fields.items()},
        }

    payload: Json = convert(spec)
    return payload


def _derived_fields(kind: str, data: Json, instance_uuid: str | None) -> Json:
    match kind:
        case "RequestSpec":
            groups = _members(data.get("security_groups"))
            return {
                "force_hosts": next(iter(data.get("force_hosts") or ()), None),
                "force_nodes": next(iter(data.get("force_nodes") or ()), None),
                "security_groups": [group.get("uuid") or group.get("name") for group in groups],
            }
        case "ImageMetaProps":
            return data
        case "InstanceGroup":
            return {"rules": data.get("_rules") or {}}
        case "InstanceNUMATopology" | "InstancePCIRequests":
            return {"instance_uuid": data.get("instance_uuid") or instance_uuid}
        case "Destination":
            return {field: data[field] for field in ("host", "node", "cell") if data.get(field)}
        case "SchedulerRetries":
            return {"hosts": [n.get("hypervisor_hostname") for n in _members(data.get("hosts"))]}
    return {}


def unversioned_payload(spec: Json) -> Json:
    """Return the legacy ``request_spec`` dict, with every object reduced to its fields."""
    data = spec[_DATA]
    flavor = _plain(data.get("flavor")) or {}
    for field in ("created_at", "updated_at", "deleted_at"):
        if flavor.get(field):
            flavor[field] = flavor[field].replace("Z", ".000000")
    copied = ("numa_topology", "pci_requests", "project_id", "user_id", "availability_zone")
    sizes = ("root_gb", "ephemeral_gb", "memory_mb", "vcpus")
    return {
        "request_spec": {
            "num_instances": data.get("num_instances"),
            "image": _plain(data.get("image")) or {},
            "instance_properties": {
                **{field: _plain(data.get(field)) for field in copied},
                "uuid": data.get("instance_uuid"),
                **{field: flavor.get(field) for field in sizes},
            },
            "instance_type": flavor,
        }
    }


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if _is_object(value):
        return {field: _plain(item) for field, item in value[_DATA].items()}
    return value


def _members(object_list: Json | None) -> list[Json]:
    return [item[_DATA] for item in object_list[_DATA].get("objects", ())] if object_list else []


def _is_object(value: object) -> bool:
    # A user's extra specs or hints may have this key, but never with a dict under it.
    return isinstance(value, dict) and isinstance(value.get(_DATA), dict)
