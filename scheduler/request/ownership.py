"""Devices in a node's tree that another service manages, such as Cyborg's."""

import functools
from dataclasses import replace

from ...providers.provider import Provider
from ...providers.request.model import ResourceGroup, ResourceRequest
from .from_spec import ONE_DEVICE

OWNER_NOVA = "OWNER_NOVA"


def with_own_devices(request: ResourceRequest, node: Provider) -> ResourceRequest:
    """Confine a flavor's PCI devices to Nova's providers, on a node that marks them.

    A nova-compute that gives the trait to its node gives it to its devices as well.
    """
    return _confined(request) if OWNER_NOVA in node.traits else request


@functools.lru_cache(maxsize=1024)
def _confined(request: ResourceRequest) -> ResourceRequest:
    def confine(demand: ResourceGroup) -> ResourceGroup:
        if not ONE_DEVICE.fullmatch(demand.suffix):
            return demand
        required = (*demand.traits.required, frozenset([OWNER_NOVA]))
        return replace(demand, traits=replace(demand.traits, required=required))

    return replace(request, demands=tuple(map(confine, request.demands)))
