"""The filter for free PCI devices."""

from collections.abc import Iterator

import numpy as np

from ...objects.spec_view import PciRequestView
from ...providers import Hosts, Mask
from ...providers.host import PciPool
from ..request import pci
from ..request.query import Query
from .base import Compound, Filter, Reason
from .cells import DevicesAreCounted


class PciPassthroughFilter(Compound):
    """Hosts that can give the PCI devices that a request asks for."""

    def parts(self, query: Query) -> Iterator[Filter]:
        if requests := pci.requests_of(query, self.settings):
            yield DevicesAreCounted(self.settings)
            yield HasDevices(requests)


class HasDevices(Filter):
    """Hosts whose PCI pools have enough free devices for all of these requests."""

    follows_usage = True

    def __init__(self, requests: tuple[PciRequestView, ...]) -> None:
        self.requests = requests
        wanted = " and ".join(f"{request.count} of {_name(request)!r}" for request in requests)
        self.reason = Reason("pci.devices", f"the host lacks free PCI devices ({wanted})")

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        passing = np.zeros(len(hosts), np.bool_)
        claimed = query.resources.totals()  # a flavor may also ask for a pool's class outright
        for pools in pci.pool_sets(hosts):
            if (here := _having(hosts, pools)).any():
                classes = (pool.resource_class for pool in pools)
                free = {name: hosts.free(name)[here] - claimed.get(name, 0) for name in classes}
                passing[here], _ = pci.assign_devices(pools, self.requests, free)
        return passing


def _having(hosts: Hosts, pools: tuple[PciPool, ...]) -> Mask:
    return hosts.where(lambda host: host.hypervisor.pci_pools == pools, (HasDevices, pools))


def _name(request: PciRequestView) -> str:
    specs = (",".join(f"{key}={value}" for key, value in spec) for spec in request.specs)
    return (request.alias_name or " or ".join(specs))[:120]
