"""Prints the message that Nova's client would publish for each shape. Arguments: CONFIG SHAPES."""

import contextlib
import json
import sys
import uuid
from typing import Any
from unittest import mock

from nova import context, objects

from ...fleet import EVERY_FLAVOR, PHYSNET, PINNED_FLAVORS, Json, one_instance_on_each
from ...scenarios import RequestShape
from .nova_client import scheduler_api

PROJECT_ID = "11111111111141118111111111111111"
USER_ID = "22222222222242228222222222222222"
IMAGE_ID = "33333333-3333-4333-8333-333333333333"
LASTING_GROUP = "44444444-4444-4444-8444-444444444444"
PUBLISH = "oslo_messaging._drivers.impl_rabbit.Connection.topic_send"


class Intercepted(Exception):
    """Ends a call where it would have reached the broker."""


def flavor(shape: RequestShape) -> Any:
    size = EVERY_FLAVOR[shape.flavor]
    return objects.Flavor(
        id=list(EVERY_FLAVOR).index(shape.flavor) + 1,
        flavorid=shape.flavor,
        name=shape.flavor,
        vcpus=size.get("VCPU") or size["PCPU"],
        memory_mb=size["MEMORY_MB"],
        root_gb=size["DISK_GB"],
        ephemeral_gb=0,
        swap=0,
        rxtx_factor=1.0,
        vcpu_weight=0,
        disabled=False,
        is_public=True,
        description=None,
        extra_specs=({f"trait:{shape.trait}": "required"} if shape.trait else {})
        | ({"resources:VGPU": str(size["VGPU"])} if "VGPU" in size else {})
        | ({"hw:cpu_policy": "dedicated"} if "PCPU" in size else {}),
    )


def pin_with_a_port(spec: Any) -> None:
    """Add what Nova's API makes of the flavor and of a port whose vnic_type is direct."""
    cpus = set(range(spec.flavor.vcpus))
    cell = objects.InstanceNUMACell(
        id=0, cpuset=set(), pcpuset=cpus, memory=spec.flavor.memory_mb, cpu_policy="dedicated"
    )
    spec.numa_topology = objects.InstanceNUMATopology(cells=[cell])
    port = objects.InstancePCIRequest(
        count=1,
        spec=[{"physical_network": PHYSNET, "remote_managed": "False"}],
        alias_name=None,
        numa_policy="required",
        request_id=str(uuid.uuid4()),
        requester_id=str(uuid.uuid4()),
    )
    spec.pci_requests.requests.append(port)


def request_spec(caller: Any, shape: RequestShape, instances: list[str], group: str) -> Any:
    image = {"id": IMAGE_ID, "disk_format": "qcow2", "container_format": "bare", "properties": {}}
    no_pci = objects.InstancePCIRequests(requests=[])
    spec = objects.RequestSpec.from_components(
        caller, instances[0], image, flavor(shape), None, no_pci, {}, None, shape.zone
    )
    spec.num_instances = len(instances)
    spec.is_bfv = False
    spec.requested_networks = objects.NetworkRequestList(objects=[])
    if shape.flavor in PINNED_FLAVORS:
        pin_with_a_port(spec)
    if shape.anti_affinity:
        listed = one_instance_on_each(shape.listed_members)
        spec.scheduler_hints = {"group": [group]}
        spec.instance_group = objects.InstanceGroup(
            uuid=group,
            policy="anti-affinity",
            policies=["anti-affinity"],
            rules={},
            members=[*listed.values(), *instances] if shape.lists_members else [],
            hosts=list(listed),
        )
    return spec


def record(api: Any, shape: RequestShape) -> Json:
    caller = context.RequestContext(USER_ID, PROJECT_ID, is_admin=False, roles=["member"])
    group, *instances = (str(uuid.uuid4()) for _ in range(1 + shape.instances))
    spec = request_spec(caller, shape, instances, LASTING_GROUP if shape.members else group)
    with mock.patch(PUBLISH, side_effect=Intercepted) as publish, contextlib.suppress(Intercepted):
        api.select_destinations(
            caller, spec, instances, return_objects=True, return_alternates=True
        )
    uuids = [*instances, group] if shape.anti_affinity else instances
    for port in spec.pci_requests.requests:
        uuids = [*uuids, port.request_id, port.requester_id]
    return {"envelope": publish.call_args.kwargs["msg"], "uuids": uuids}


def main(config_file: str, shapes: str) -> None:
    api = scheduler_api(config_file)
    json.dump([record(api, RequestShape(**shape)) for shape in json.loads(shapes)], sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
