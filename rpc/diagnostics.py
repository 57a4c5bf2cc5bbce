"""The client of the scheduler's diagnostics."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, ClassVar, TypeVar

import pydantic

from ..objects import RequestSpec
from ..objects.messages.diagnostics import (
    Capacity,
    Decisions,
    DrainPlan,
    Explanation,
    FleetMap,
    Trees,
)
from ..objects.messages.plans import (
    DomainKind,
    MappedDrainPlan,
    RebalanceOptions,
    RebalancePlan,
    RollingPlan,
    Survival,
)
from ..objects.primitives import Json
from ..settings import Settings
from .client import RpcClient
from .context import Context
from .transport.base import Transport

A = TypeVar("A")


class DiagnosticsAPI:
    """Asks a scheduler for explanations, capacity and plans. No call changes anything."""

    # A topic of its own, so that diagnostics never queue with placements, nor reach a Nova.
    TOPIC = "kilonova-answers"
    VERSIONS: ClassVar[Mapping[str, str]] = {
        "1.0": "Explanations, past decisions, capacity, drain plans, trees and the fleet's map",
        "1.1": "Plans to rebalance and to drain in waves, a drain's maps, the survival check, "
        "and older decisions",
    }
    _SINCE: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("rebalance", "waves", "survival", "mapped_drain", "find_decisions"), "1.1"
    )

    def __init__(self, transport: Transport, settings: Settings) -> None:
        timeout = settings.default.rpc_response_timeout
        self._client = RpcClient(transport, topic=self.TOPIC, timeout=timeout)
        self._long_timeout = settings.default.long_rpc_timeout

    async def explain(
        self, context: Context, spec: RequestSpec | Json, host: str | None = None
    ) -> Explanation:
        """Say what would become of a request, and how the filters and weighers judge ``host``."""
        return await self._call(context, Explanation, "explain", spec=spec, host=host)

    async def decisions(self, context: Context, server_uuid: str | None, limit: int) -> Decisions:
        """Return the scheduler's recent decisions, about one server or about all."""
        return await self._call(
            context, Decisions, "decisions", server_uuid=server_uuid, limit=limit
        )

    async def find_decisions(
        self,
        context: Context,
        server_uuid: str | None,
        limit: int,
        before: float | None,
        refused: bool,
    ) -> Decisions:
        """Return the decisions that are older than a time, or only the refusals."""
        asked = {"server_uuid": server_uuid, "limit": limit, "before": before, "refused": refused}
        return await self._call(context, Decisions, "find_decisions", **asked)

    async def capacity(self, context: Context, specs: Sequence[RequestSpec | Json]) -> Capacity:
        """Return how many more servers of each request would fit."""
        return await self._call(context, Capacity, "capacity", specs=specs)

    async def drain(
        self,
        context: Context,
        hosts: Sequence[str] = (),
        zones: Sequence[str] = (),
        aggregates: Sequence[str] = (),
    ) -> DrainPlan:
        """Plan to empty the hosts that any of these name. Nothing is changed."""
        return await self._call(
            context, DrainPlan, "drain", hosts=hosts, zones=zones, aggregates=aggregates
        )

    async def mapped_drain(
        self,
        context: Context,
        hosts: Sequence[str],
        zones: Sequence[str],
        aggregates: Sequence[str],
    ) -> MappedDrainPlan:
        """Plan a drain, and return the fleet's map from before and after it."""
        named = {"hosts": hosts, "zones": zones, "aggregates": aggregates}
        return await self._call(context, MappedDrainPlan, "mapped_drain", **named)

    async def waves(
        self,
        context: Context,
        hosts: Sequence[str],
        zones: Sequence[str],
        aggregates: Sequence[str],
        done: Sequence[str],
        max_hosts: int | None,
        max_waves: int | None,
    ) -> RollingPlan:
        """Plan to empty the same hosts in waves, apart from those that are ``done``."""
        named = {"hosts": hosts, "zones": zones, "aggregates": aggregates, "done": done}
        return await self._call(
            context, RollingPlan, "waves", **named, max_hosts=max_hosts, max_waves=max_waves
        )

    async def rebalance(
        self, context: Context, options: RebalanceOptions, spec: RequestSpec | None
    ) -> RebalancePlan:
        """Plan a rebalance. ``spec`` is the request to make room for."""
        return await self._call(context, RebalancePlan, "rebalance", spec=spec, **asdict(options))

    async def survival(
        self, context: Context, kinds: Sequence[DomainKind], pattern: str | None
    ) -> Survival:
        """Say which losses of one host, aggregate or zone would strand servers."""
        return await self._call(context, Survival, "survival", kinds=kinds, pattern=pattern)

    async def trees(
        self, context: Context, host: str | None, marker: str | None, limit: int
    ) -> Trees:
        """Return a page of provider trees, of one host or of all."""
        return await self._call(context, Trees, "trees", host=host, marker=marker, limit=limit)

    async def fleet(self, context: Context) -> FleetMap:
        """Return a summary of every host."""
        return await self._call(context, FleetMap, "fleet")

    async def _call(self, context: Context, shape: type[A], method: str, /, **args: object) -> A:
        reply = await self._client.call(
            context,
            method,
            args,
            version=self._SINCE.get(method, "1.0"),
            timeout=self._long_timeout,
            monitor_timeout=self._client.timeout,
        )
        return read_result(shape, reply)


def read_result(shape: type[A], plain: object) -> A:
    """Check the JSON of a diagnostic result, and build its dataclass."""
    result: A = _adapter(shape).validate_python(plain)  # type: ignore[arg-type]
    return result


@functools.cache
def _adapter(shape: type) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(shape)
