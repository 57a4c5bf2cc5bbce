"""The filter for free PCI devices."""

from collections.abc import Iterator, Sequence

from ...providers import Hosts, Mask
from ...providers.host import PciPool
from ...providers.numa.devices import DeviceRequest
from ...providers.numa.fit import Lack
from ...providers.numa.topology import NumaGuest
from ..request import pci
from ..request.query import Query
from .base import Compound, Filter, Reason
from .numa import CellsHave, guest_of


class PciPassthroughFilter(Compound):
    """Hosts that can give the PCI devices that a request asks for, from whichever NUMA cell."""

    def applies(self, query: Query) -> bool:
        return bool(pci.requests_of(query, self.settings))

    def parts(self, query: Query) -> Iterator[Filter]:
        guest = guest_of(query, self.settings)
        if not all(request.in_placement for request in guest.devices):
            yield HasDevices(guest)
        yield PoolsHave(guest.devices)


class HasDevices(Filter):
    """Hosts whose inventory has a guest's devices. A node that reports pools is judged by those."""

    follows_usage = True

    def __init__(self, guest: NumaGuest) -> None:
        self.guest, self.reason = guest, _reason(guest.devices)

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        passing = hosts.index.numa.has_pools[hosts.rows].copy()
        for pools in pci.pool_sets(hosts):
            if (here := _having(hosts, pools) & ~passing).any():
                claimed = query.resources.totals()  # a flavor may ask for a pool's class outright
                classes = (pool.resource_class for pool in pools)
                free = {name: hosts.free(name)[here] - claimed.get(name, 0) for name in classes}
                passing[here], _ = pci.assign_inventory(pools, self.guest, free)
        return passing


class PoolsHave(CellsHave):
    """Hosts whose device pools can serve these requests, if they report any pools."""

    def __init__(self, requests: tuple[DeviceRequest, ...]) -> None:
        super().__init__(NumaGuest.floating(requests), Lack.DEVICES)
        self.reason = _reason(requests)


def _having(hosts: Hosts, pools: tuple[PciPool, ...]) -> Mask:
    return hosts.where(lambda host: host.hypervisor.pci_pools == pools, (HasDevices, pools))


def _reason(requests: Sequence[DeviceRequest]) -> Reason:
    wanted = " and ".join(f"{request.count} of {_name(request)!r}" for request in requests)
    return Reason("pci.devices", f"the host lacks free PCI devices ({wanted})")


def _name(request: DeviceRequest) -> str:
    specs = (",".join(f"{key}={value}" for key, value in spec) for spec in request.specs)
    return (request.name or " or ".join(specs))[:120]
