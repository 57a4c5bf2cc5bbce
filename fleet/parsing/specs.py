"""Builds the RequestSpec of a fleet's instance, and finds what it needs of its node."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import get_args

import orjson

from ...objects import (
    ImageMeta,
    InstanceGroup,
    InstancePCIRequest,
    InstancePCIRequests,
    RequestSpec,
    read_spec,
)
from ...objects.errors import InvalidRequest
from ...objects.flavor import flavor_for
from ...objects.spec_view import SpecView
from ...providers.numa.aliases import check_aliases, devices_of
from ...providers.numa.devices import DevicePolicy, DeviceRequest
from ...providers.numa.flavors import GuestLayout, layout_of
from ...providers.numa.request import request_of
from ...providers.request.from_spec import resource_request
from ...providers.request.model import ResourceRequest
from ...settings.sections.scheduling import PciAlias
from ...store.catalog.items import IMAGE_ID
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
    ports: tuple[str, ...] = (),
) -> str:
    """Return a RequestSpec, as JSON."""
    flavor = flavor_for(flavor_name, resources, extra_specs)
    spec = RequestSpec(flavor=flavor, project_id=project_id, user_id=user_id)
    # Clients take a server that has no image for one that booted from a volume.
    spec.image = ImageMeta.from_glance({"id": IMAGE_ID, "properties": {}})
    if ports:
        spec.pci_requests = _port_requests(ports, extra_specs)
    if zone:
        spec.availability_zone = zone
    if group:
        maximum = group.max_server_per_host if group.max_server_per_host > 1 else None
        spec.instance_group = InstanceGroup(
            uuid=group.uuid, name=group.name, policy=group.policy, max_server_per_host=maximum
        )
    return orjson.dumps(spec.obj_to_primitive()).decode()


@dataclass(frozen=True, slots=True)
class Needs:
    """What a build of an instance would take of its node."""

    plain: Amounts  # what it would claim with no pinning and no persistent memory
    amounts: Amounts  # the same, with those
    layout: GuestLayout | None = None
    devices: tuple[DeviceRequest, ...] = ()
    problem: str | None = None  # why its topology is impossible, or its devices are unknown


@functools.lru_cache(maxsize=256)
def needs_of(
    resources: Amounts,
    extra_specs: ExtraSpecs,
    ports: tuple[str, ...],
    aliases: tuple[PciAlias, ...],
    by_class: bool,
) -> Needs:
    """Return what a build would take. Extra specs may add amounts, or replace them."""
    if not (extra_specs or ports or "PCPU" in dict(resources)):
        return Needs(resources, resources)

    def view(specs: ExtraSpecs) -> SpecView:
        built = RequestSpec(flavor=flavor_for("", resources, specs))
        if ports:
            built.pci_requests = _port_requests(ports, specs)
        return read_spec(built.obj_to_primitive())

    try:
        spec = view(extra_specs)
        request = resource_request(view(tuple(s for s in extra_specs if s[0] != "hw:pmem")))
    except InvalidRequest:
        return Needs(resources, resources)  # a real cloud may have a flavor that cannot be built
    plain = _amounts(request) if extra_specs else resources
    needs = Needs(plain, plain)
    try:
        if layout := layout_of(spec.flavor, None):
            whole = request_of(spec).resources
            needs = Needs(plain, plain if whole == request else _amounts(whole), layout)
        check_aliases(spec.flavor, aliases)
        return replace(needs, devices=devices_of(spec, aliases, by_class))
    except InvalidRequest as error:
        return replace(needs, problem=str(error))


def _amounts(request: ResourceRequest) -> Amounts:
    return tuple(each for demand in request.groups for each in demand.resources)


def _port_requests(physnets: Sequence[str], extra_specs: ExtraSpecs) -> InstancePCIRequests:
    """Return a request for each port. As in Nova, each gets the flavor's affinity policy."""
    stated = dict(extra_specs).get("hw:pci_numa_affinity_policy")
    policy = stated if stated in get_args(DevicePolicy) else None
    return InstancePCIRequests(
        requests=[
            InstancePCIRequest(count=1, spec=[{"physical_network": name}], numa_policy=policy)
            for name in physnets
        ]
    )
