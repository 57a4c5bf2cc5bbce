"""Availability zones."""

from ...providers import Hosts, Mask
from ...settings import Settings
from ..request.query import Query
from .base import Filter, Reason


class InZone(Filter):
    """A host that no aggregate puts in a zone is in the default one."""

    def __init__(self, settings: Settings, zone: str) -> None:
        self.zone, self.default = zone, settings.default.default_availability_zone
        self.reason = Reason("zone.other", f"the host is not in the zone {zone!r}")

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        zone_of = hosts.index.zone_of
        return hosts.where(
            lambda host: (zone_of(host.aggregates) or self.default) == self.zone,
            (InZone, self.zone, self.default),
        )
