"""The client of the scheduler's answers to an operator's questions."""

import functools
from collections.abc import Mapping, Sequence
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
from ..settings import Settings
from .client import RpcClient
from .context import Context
from .transport.base import Transport
from .wire.envelope import Json

A = TypeVar("A")


class DiagnosticsAPI:
    # A topic of its own, so that questions never queue with placements, nor reach a Nova.
    TOPIC = "kilonova-answers"
    VERSIONS: ClassVar[Mapping[str, str]] = {
        "1.0": "Explanations, past decisions, capacity, drain plans, trees and the fleet's map",
    }

    def __init__(self, transport: Transport, settings: Settings) -> None:
        timeout = settings.default.rpc_response_timeout
        self._client = RpcClient(transport, topic=self.TOPIC, timeout=timeout)
        self._long_timeout = settings.default.long_rpc_timeout

    async def explain(
        self, context: Context, spec: RequestSpec | Json, host: str | None = None
    ) -> Explanation:
        """Say what would become of a request, and what the rules make of ``host``."""
        return await self._ask(context, Explanation, "explain", spec=spec, host=host)

    async def decisions(self, context: Context, server_uuid: str | None, limit: int) -> Decisions:
        return await self._ask(
            context, Decisions, "decisions", server_uuid=server_uuid, limit=limit
        )

    async def capacity(self, context: Context, specs: Sequence[RequestSpec | Json]) -> Capacity:
        return await self._ask(context, Capacity, "capacity", specs=specs)

    async def drain(
        self,
        context: Context,
        hosts: Sequence[str] = (),
        zones: Sequence[str] = (),
        aggregates: Sequence[str] = (),
    ) -> DrainPlan:
        """Plan to empty the hosts that any of these name. Nothing is changed."""
        return await self._ask(
            context, DrainPlan, "drain", hosts=hosts, zones=zones, aggregates=aggregates
        )

    async def trees(
        self, context: Context, host: str | None, marker: str | None, limit: int
    ) -> Trees:
        return await self._ask(context, Trees, "trees", host=host, marker=marker, limit=limit)

    async def fleet(self, context: Context) -> FleetMap:
        return await self._ask(context, FleetMap, "fleet")

    async def _ask(self, context: Context, shape: type[A], method: str, /, **args: object) -> A:
        reply = await self._client.call(
            context,
            method,
            args,
            version="1.0",
            timeout=self._long_timeout,
            monitor_timeout=self._client.timeout,
        )
        return read_answer(shape, reply)


def read_answer(shape: type[A], plain: object) -> A:
    answer: A = _adapter(shape).validate_python(plain)  # type: ignore[arg-type]
    return answer


@functools.cache
def _adapter(shape: type) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(shape)
