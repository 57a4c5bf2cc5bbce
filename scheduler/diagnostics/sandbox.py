"""The sandbox in which one diagnostic runs: a private index, the pipeline, and a throttle."""

from dataclasses import dataclass

import numpy as np

from ...concurrency import Throttle
from ...providers.index.index import Index
from ..filters.base import Filter
from ..filters.load import IoOpsFilter
from ..pace import Pace
from ..pipeline import Pipeline
from ..selector import HostSelector


@dataclass(frozen=True)
class Sandbox:
    """A copy of the index with the real pipeline, on which picks are never committed."""

    index: Index
    pipeline: Pipeline
    random: np.random.Generator
    throttle: Throttle

    @property
    def default_zone(self) -> str:
        return self.pipeline.settings.default.default_availability_zone

    def selector(self) -> HostSelector:
        return HostSelector(self.index, self.pipeline, self.random, Pace(self.throttle))

    def fork(self) -> "Sandbox":
        """Return a sandbox in which picks can be held without this one seeing them."""
        return Sandbox(self.index.copy(self.index), self.pipeline, self.random, self.throttle)

    def without_io_limit(self, *first: Filter) -> "Sandbox":
        """Return a sandbox without IoOpsFilter, and with the filters ``first`` added.

        It is for work that is spread over time, which the builds now under way do not hinder.
        """
        pipeline = self.pipeline.adjusted(first, without=IoOpsFilter)
        return Sandbox(self.index, pipeline, self.random, self.throttle)
