"""A typical request and reply of ``select_destinations``, for the benchmarks of one layer."""

import json
from typing import Any

from kilonova.objects import Flavor, ImageMeta, ImageMetaProps, RequestSpec
from kilonova.objects.primitives import Json

_UUID = "5bf20614-0000-4000-8000-000000000001"


def request_spec() -> Json:
    """Return the RequestSpec primitive of an ordinary build, as it is read from the bus."""
    extra_specs = {"hw:cpu_policy": "shared", "trait:HW_CPU_X86_AVX2": "required"}
    spec = RequestSpec.for_build(
        instance_uuid=_UUID,
        flavor=Flavor(name="medium", vcpus=2, memory_mb=4096, root_gb=40, extra_specs=extra_specs),
        image=ImageMeta(id=_UUID, disk_format="qcow2", properties=ImageMetaProps(os_type="linux")),
        project_id="project",
        user_id="user",
        availability_zone="zone-a",
    )
    primitive: Json = json.loads(json.dumps(spec.obj_to_primitive()))
    return primitive


def selection_fields() -> dict[str, Any]:
    """Return the fields of a Selection for that request, without its limits."""
    resources = {"VCPU": 2, "MEMORY_MB": 4096, "DISK_GB": 40}
    return {
        "compute_node_uuid": _UUID,
        "service_host": "host-1",
        "nodename": "host-1",
        "cell_uuid": _UUID,
        "availability_zone": "zone-a",
        "allocation_request": json.dumps({"allocations": {_UUID: {"resources": resources}}}),
        "allocation_request_version": "1.36",
    }
