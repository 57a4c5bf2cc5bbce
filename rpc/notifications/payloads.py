"""Converting a RequestSpec primitive to the payloads of Nova's two notification formats."""

from typing import Any

from ...objects.primitives import Json, class_name_of, fields_of, is_primitive, make_primitive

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
    instance_uuid = fields_of(spec).get("instance_uuid")

    def convert(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [convert(item) for item in value]
        if not is_primitive(value):
            return value
        kind, data = class_name_of(value), fields_of(value)
        title, copied = _PAYLOADS[kind]
        name, version = title.split()
        fields = {field: data.get(field) for field in copied.split()}
        fields |= _derived_fields(kind, data, instance_uuid)
        return make_primitive(name, version, {key: convert(item) for key, item in fields.items()})

    payload: Json = convert(spec)
    return payload


def _derived_fields(kind: str, data: Json, instance_uuid: str | None) -> Json:
    """Return the payload's fields that are not plain copies of the object's."""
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
    data = fields_of(spec)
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
    if is_primitive(value):
        return {field: _plain(item) for field, item in fields_of(value).items()}
    return value


def _members(object_list: Json | None) -> list[Json]:
    return [fields_of(item) for item in fields_of(object_list).get("objects", ())]
