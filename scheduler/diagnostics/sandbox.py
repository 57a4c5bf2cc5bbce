"""The sandbox in which one diagnostic runs: a private index, the pipeline, and a throttle."""

import asyncio
import time
from dataclasses import dataclass

import numpy as np

from ...providers.index.index import Index
from ..filters.base import Filter
from ..filters.load import IoOpsFilter
from ..pipeline import Pipeline
from ..selector import HostSelector

_WORK_SECONDS, _REST_SECONDS = 0.002, 0.001


class Throttle:
    """Makes long work sleep briefly every few milliseconds, so that placements go on.

    It really sleeps, because a placement needs dozens of turns of the event loop, not one.
    """

    def __init__(self) -> None:
        self._until = time.perf_counter() + _WORK_SECONDS

    async def __call__(self) -> None:
        if time.perf_counter() > self._until:
            await asyncio.sleep(_REST_SECONDS)
            self._until = time.perf_counter() + _WORK_SECONDS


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
        return HostSelector(self.index, self.pipeline, self.random, self.throttle)

    def fork(self) -> "Sandbox":
        """Return a sandbox in which picks can be held without this one seeing them."""
        return Sandbox(self.index.copy(self.index), self.pipeline, self.random, self.throttle)

    def without_io_limit(self, *first: Filter) -> "Sandbox":
        """Return a sandbox without IoOpsFilter, and with the filters ``first`` added.

        It is for work that is spread over time, which the builds now under way do not hinder.
        """
        pipeline = self.pipeline.adjusted(first, without=IoOpsFilter)
        return Sandbox(self.index, pipeline, self.random, self.throttle)


class IndexCopier:
    """Makes copies of the live index. Until the fleet itself changes, it copies only usage."""

    def __init__(self) -> None:
        self._source: Index | None = None
        self._twin: Index | None = None

    def __call__(self, live: Index) -> Index:
        twin = self._twin
        if twin is None or live is not self._source or twin.structure != live.structure:
            self._source = live
            self._twin = twin = live.copy()
        return live.copy(twin)
