"""Builds the RequestSpec of a fleet's instance, and finds the amounts that it claims."""

import functools
from collections.abc import Sequence

import orjson

from ...objects import Flavor, InstanceGroup, RequestSpec, read_spec
from ...objects.errors import InvalidRequest
from ...providers.request.from_spec import resource_request
from ..model import FleetGroup

Amounts = tuple[tuple[str, int], ...]
ExtraSpecs = tuple[tuple[str, str], ...]


@functools.lru_cache(maxsize=256)
def request_spec(
    flavor_name: str,
    resources: Amounts,
    extra_specs: ExtraSpecs,
    group: FleetGroup | None,
    zone: str | None,
    project_id: str,
    user_id: str,
) -> str:
    """Return a RequestSpec, as JSON."""
    flavor = _flavor(flavor_name, resources, extra_specs)
    spec = RequestSpec(flavor=flavor, project_id=project_id, user_id=user_id)
    if zone:
        spec.availability_zone = zone
    if group:
        maximum = group.max_server_per_host if group.max_server_per_host > 1 else None
        spec.instance_group = InstanceGroup(
            uuid=group.uuid, name=group.name, policy=group.policy, max_server_per_host=maximum
        )
    return orjson.dumps(spec.obj_to_primitive()).decode()


@functools.lru_cache(maxsize=256)
def amounts_to_claim(resources: Amounts, extra_specs: ExtraSpecs) -> Sequence[tuple[str, int]]:
    """Return what a build would claim. Extra specs may add amounts, or replace them."""
    if not extra_specs:
        return resources
    spec = RequestSpec(flavor=_flavor("", resources, extra_specs))
    try:
        request = resource_request(read_spec(spec.obj_to_primitive()))
    except InvalidRequest:
        return resources  # a real cloud may have a flavor that nothing can be built from
    return [each for demand in request.groups for each in demand.resources]


def _flavor(name: str, resources: Amounts, extra_specs: ExtraSpecs) -> Flavor:
    others = dict(resources)
    return Flavor(
        name=name,
        vcpus=others.pop("VCPU", 0),
        memory_mb=others.pop("MEMORY_MB", 0),
        root_gb=others.pop("DISK_GB", 0),
        extra_specs={f"resources:{kind}": str(n) for kind, n in others.items()} | dict(extra_specs),
    )
