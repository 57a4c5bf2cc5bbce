"""The filter for hosts that report the metrics which are weighed."""

import numpy as np

from ...providers import Hosts, Mask
from ...providers.details import Details
from ..request.query import Query
from .base import Filter, Reason


class MetricsFilter(Filter):
    """Hosts that report every metric in ``[metrics] weight_setting``."""

    reason = Reason("host.metrics", "the host does not report all of the metrics that are weighed")
    follows_usage = True

    def applies(self, query: Query) -> bool:
        return bool(self.settings.metrics.weight_setting)

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return np.array([not self._missing(details) for details in hosts.details()], np.bool_)

    def miss(self, host: Hosts, query: Query) -> str:
        return f"it does not report {', '.join(self._missing(host.details()[0]))}"

    def _missing(self, details: Details) -> list[str]:
        reported = dict(details.metrics)
        return [name for name, _ in self.settings.metrics.ratios if name not in reported]
