"""What a flavor's extra specs need of the hypervisor."""

from ...providers import Hosts, Mask
from ...providers.index import Profile
from ..query import Query
from .base import Filter, Reason


class ComputeCapabilitiesFilter(Filter):
    reason = Reason("host.capabilities", "the host lacks a capability that the flavor needs")

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        wanted = [(k, v) for k, v in query.flavor.extra_specs if k.startswith("capabilities:")]

        def capable(host: Profile) -> bool:
            has = {
                "capabilities:hypervisor_type": host.hypervisor.type,
                "capabilities:hypervisor_version": str(host.hypervisor.version),
            }
            return all(has.get(key) == value for key, value in wanted)

        return hosts.where(capable)
