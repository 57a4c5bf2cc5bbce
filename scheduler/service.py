"""The scheduler's RPC methods: Nova's scheduler API, 4.0 to 4.5."""

import contextlib
import logging
from collections.abc import AsyncIterator
from typing import Any

from oslo_messaging import Target

from ..objects import RequestSpec, legacy, load, read_spec
from ..objects.errors import InvalidRequest, NoValidHost, Unavailable
from ..objects.primitives import Json
from ..objects.spec_view import SpecView
from ..rpc import Context, RpcServer, Transport, rpc_method
from ..rpc.diagnostics import DiagnosticsAPI
from ..rpc.notifications.notifier import SelectionNotifier
from ..rpc.scheduler import SchedulerAPI
from ..settings import Settings
from ..store import Store
from ..store.queries.consumers import FindServers
from .decisions.log import DecisionEntry, DecisionLog
from .decisions.refusal import without_host_names
from .decisions.trace import DecisionTrace
from .diagnostics.service import MAX_CONCURRENT_CALLS, DiagnosticsEndpoint
from .known_flavors import following_flavors
from .loop import SchedulingLoop
from .pipeline import Pipeline
from .reply import ReplyBuilder
from .request.select_request import SelectRequest

LOG = logging.getLogger(__name__)

_WRITTEN_AT_ONCE = 1000  # instances of a reply, between which other calls are served


class Scheduler:
    """The RPC endpoint that serves ``select_destinations``."""

    target = Target(version=max(SchedulerAPI.VERSIONS))

    def __init__(
        self,
        settings: Settings,
        loop: SchedulingLoop,
        notifier: SelectionNotifier,
        decision_log: DecisionLog | None = None,
    ) -> None:
        self._decision_log = decision_log
        self._alternates = settings.scheduler.max_attempts - 1
        self._settings = settings
        self._loop = loop
        self._notifier = notifier

    @rpc_method
    async def select_destinations(
        self,
        context: Context,
        request_spec: Json | None = None,
        filter_properties: Json | None = None,
        spec_obj: Json | None = None,
        instance_uuids: list[str] | None = None,
        return_objects: bool = False,
        return_alternates: bool = False,
    ) -> list[Any]:
        """Choose hosts for a spec or the legacy dicts, and claim them for ``instance_uuids``."""
        try:
            if spec_obj is None:
                if request_spec is None:
                    raise InvalidRequest("select_destinations needs spec_obj or request_spec.")
                spec_obj = legacy.spec_from_legacy(
                    request_spec, filter_properties or {}
                ).obj_to_primitive()
            alternates = self._alternates if return_objects and return_alternates else 0
            return await self._select(context, spec_obj, instance_uuids, alternates, return_objects)
        except (InvalidRequest, Unavailable) as error:
            if not self._loop.index.cells:
                raise
            # After any other error, Nova leaves a rebuild or an evacuation under way for ever.
            if isinstance(error, InvalidRequest):
                raise NoValidHost(f"The request is not valid. {error}") from None
            LOG.warning("A request is refused for now. %s", error)  # it may name the database
            raise NoValidHost("The scheduler cannot place it at the moment. Try again.") from None

    async def _select(
        self,
        context: Context,
        spec_obj: Json,
        instance_uuids: list[str] | None,
        alternates: int,
        return_objects: bool,
    ) -> list[Any]:
        spec = read_spec(spec_obj)
        try:
            # Callers of 4.5 hand the old claim to the migration before they ask.
            request = SelectRequest.read(
                context, spec, instance_uuids, alternates, sums_in_place=not return_objects
            )
        except NoValidHost as refusal:
            trace = DecisionTrace.of_unsupported(int(self._loop.index.is_node.sum()))
            self._loop.stats.refusals[trace.first_reason] += 1
            self._record(context, spec, instance_uuids, trace, refusal.reason)
            raise

        if announced := self._notifier.enabled and load(spec_obj, expected=RequestSpec):
            await self._notifier.notify(context, "start", announced)
        trace = DecisionTrace()
        try:
            choices = await self._loop.place(request, trace)
        except NoValidHost as refusal:
            self._record(context, spec, instance_uuids, trace, refusal.reason)
            # Only a bridged Nova has cells, and it shows the reason to the server's owner as it is.
            if self._loop.index.cells and not context.is_admin:
                raise NoValidHost(without_host_names(refusal.reason)) from None
            raise
        self._record(context, spec, instance_uuids, trace, None)
        replies = ReplyBuilder(self._loop.index, request, self._settings)
        write, reply = replies.selections if return_objects else replies.dicts, list[Any]()
        for start in range(0, len(choices), _WRITTEN_AT_ONCE):
            if start:
                await self._loop.throttle()
            reply += write(choices[start : start + _WRITTEN_AT_ONCE])
        if announced:
            await self._notifier.notify(context, "end", announced)
        return reply

    def _record(
        self,
        context: Context,
        spec: SpecView,
        uuids: list[str] | None,
        trace: DecisionTrace,
        refusal: str | None,
    ) -> None:
        """Add a decision to the log, unless it only repeats an earlier answer."""
        if (decision_log := self._decision_log) is None or trace.repeated:
            return
        count = len(uuids) if uuids else spec.num_instances
        named = uuids or ([spec.instance_uuid] if spec.instance_uuid else [])
        servers = [uuid[:36].lower() for uuid in named]
        flavor = spec.flavor.name and spec.flavor.name[:255]
        at = decision_log.clock()
        decision_log.add(
            DecisionEntry(at, context.request_id, servers, flavor, count, refusal, trace)
        )


class FanoutEndpoint:
    """Accepts and ignores the casts that keep a stock scheduler's caches current.

    This scheduler reads aggregates and the locations of instances from the store, where every
    scheduler sees the same and a lost cast cannot matter.
    """

    target = Scheduler.target

    @rpc_method
    async def update_aggregates(self, context: Context, aggregates: Any) -> None:
        """Since 4.1."""

    @rpc_method
    async def delete_aggregate(self, context: Context, aggregate: Any) -> None:
        """Since 4.1."""

    @rpc_method
    async def update_instance_info(
        self, context: Context, host_name: str, instance_info: Any
    ) -> None:
        """Since 4.2."""

    @rpc_method
    async def delete_instance_info(
        self, context: Context, host_name: str, instance_uuid: str
    ) -> None:
        """Since 4.2."""

    @rpc_method
    async def sync_instance_info(
        self, context: Context, host_name: str, instance_uuids: Any
    ) -> None:
        """Since 4.2."""


@contextlib.asynccontextmanager
async def serve_scheduler(
    settings: Settings,
    transport: Transport,
    store: Store,
    seed: int | None = None,
    find_in_nova: FindServers | None = None,
) -> AsyncIterator[SchedulingLoop]:
    """Run a scheduler and its diagnostics for the length of the context.

    The context is entered once the fleet is loaded. ``seed`` fixes how ties break, and
    ``find_in_nova`` lets plans move the servers of a Nova.
    """
    pipeline, host = Pipeline(settings), settings.default.host
    decision_log = DecisionLog(store, host)
    async with (
        following_flavors(store, pipeline),
        SchedulingLoop(store, pipeline, seed) as loop,
        decision_log.writing(),
    ):
        scheduler = Scheduler(settings, loop, SelectionNotifier(transport, settings), decision_log)
        diagnostics = DiagnosticsEndpoint(store, pipeline, loop, decision_log, seed, find_in_nova)
        async with (
            RpcServer(
                transport,
                [scheduler, FanoutEndpoint()],
                topic=SchedulerAPI.TOPIC,
                server=host,
                fanout=True,
            ),
            RpcServer(
                transport, [diagnostics], topic=DiagnosticsAPI.TOPIC, pool_size=MAX_CONCURRENT_CALLS
            ),
        ):
            yield loop
