"""Weighers for what only Nova knows of a host: its metrics, and the images of its servers."""

import numpy as np

from ...providers import FloatArray, Hosts
from ...providers.details import Details, as_texts
from ...settings import Settings
from ..filters.overrides import per_aggregate
from ..request.query import Query
from .base import Weigher


class MetricsWeigher(Weigher):
    """Prefer the highest sum of the metrics in ``[metrics] weight_setting``, each by its ratio."""

    option = "metrics_weight_multiplier"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._metrics, self._ratios = settings.metrics, settings.metrics.ratios

    def applies(self, query: Query) -> bool:
        return bool(self._ratios)

    def multiplier(self, hosts: Hosts) -> FloatArray | float:
        return per_aggregate(hosts, "metrics_weight_multiplier", self._metrics.weight_multiplier)

    def weigh(self, hosts: Hosts, query: Query) -> FloatArray:
        counts = np.broadcast_to(self.multiplier(hosts), len(hosts)).astype(np.bool_).tolist()
        return np.array([*map(self._weight, hosts.details(), counts)], np.float64)

    def _weight(self, details: Details, counts: bool) -> float:
        reported = dict(details.metrics)
        if counts and any(ratio and name not in reported for name, ratio in self._ratios):
            return self._metrics.weight_of_unavailable
        return sum(reported.get(name, 0) * ratio for name, ratio in self._ratios)


class ImagePropertiesWeigher(Weigher):
    """Prefer hosts whose servers' images share the most properties with this one."""

    option = "image_props_weight_multiplier"

    def applies(self, query: Query) -> bool:
        # As in Nova, an aggregate's multiplier cannot turn it on.
        return bool(self.options.image_props_weight_multiplier and query.image)

    def weigh(self, hosts: Hosts, query: Query) -> FloatArray:
        assert query.image is not None
        ratios = dict(self.options.image_props_ratios)
        worth = {pair: ratios.get(pair[0], 0) if ratios else 1 for pair in as_texts(query.image)}
        weights = (
            sum(worth.get((name, value), 0) * count for name, value, count in each.image_properties)
            for each in hosts.details()
        )
        return np.fromiter(weights, np.float64)
