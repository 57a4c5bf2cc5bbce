"""The shadow: it takes calls off the bus, follows Placement, and stores what its judge finds."""

import asyncio
import contextlib
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Protocol

from ...concurrency import task_group
from ...objects.errors import InvalidRequest, Unavailable
from ...objects.messages.shadow import CallOutcome, JudgedCall, ObservedCall
from ...providers.names import check_uuids
from ...providers.provider import Allocations
from ...rpc import Context
from ...rpc.periodic import every
from ...rpc.wire.envelope import decode
from ...settings.sections.bridge import BridgeSettings
from ...store import Store
from ...store.queries import shadow as stored
from ..placement_copy.following import PlacementFollower
from .nova_records import NovaRecords

LOG = logging.getLogger(__name__)
_LEAST_PAUSE = 0.05


class CallJudge(Protocol):
    """Compares kilonova's decisions with stock's. See ``scheduler/shadow.py``."""

    def add(self, call: ObservedCall) -> bool: ...

    def unanswered(self) -> list[ObservedCall]: ...

    def answer(self, request_id: str, instance_uuid: str, placed: bool) -> None: ...

    def abandon(self) -> list[JudgedCall]: ...

    async def review(
        self, claims: Mapping[str, Allocations], polled_at: float, mirrored_at: float
    ) -> list[JudgedCall]: ...


class Shadow:
    """Passes each call, and stock's answer to it, to a ``CallJudge``, and stores the outcomes.

    ``nova_lag`` gives the age in seconds of the store's mirror of Nova.
    """

    def __init__(
        self,
        options: BridgeSettings,
        store: Store,
        placement: PlacementFollower,
        nova: NovaRecords,
        judge: CallJudge,
        nova_lag: Callable[[], float],
    ) -> None:
        self._options, self._store, self._judge = options, store, judge
        self._placement, self._nova, self._nova_lag = placement, nova, nova_lag
        self._wake_up = asyncio.Event()
        self._stopping = False
        self._dropped = 0
        self._claims: dict[str, Allocations] = {}  # stored, but not yet seen by the judge
        self._unwritten: list[JudgedCall] = []
        self.polled_at = time.monotonic()  # when the poll that the store shows began
        self.counts = Counter(dict.fromkeys((outcome.value for outcome in CallOutcome), 0))

    def receive(self, body: bytes) -> None:
        """Take a message from the scheduler's topic. Nothing of its context is kept but its id."""
        message = decode(body)
        if message.get("method") != "select_destinations":
            return
        args = message.get("args")
        if not isinstance(args, dict) or not isinstance(uuids := args.get("instance_uuids"), list):
            raise InvalidRequest("the call names no instances, as those before RPC 4.4 do not")
        request_id = Context.from_wire(message).request_id
        instances = check_uuids(map(str, uuids), "instance_uuids")
        call = ObservedCall(self._store.clock(), request_id, instances, args.get("spec_obj"))
        self._dropped += not self._judge.add(call)
        self._wake_up.set()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Judge calls until the block ends. A fault that stops the judging is raised from it."""
        options = self._options
        await self._sweep()
        async with (
            every(options.sweep_interval, "Reading Nova's cells", self._sweep),
            every(options.poll_interval, "Reading Nova's refusals", self._read_answers),
            task_group() as tasks,
        ):
            following = tasks.create_task(self._follow())
            try:
                yield
            finally:
                self._stopping = True
                self._wake_up.set()
                await asyncio.wait([following])

    async def _follow(self) -> None:
        while not self._stopping:
            began = time.monotonic()
            self._wake_up.clear()
            await self._step()
            # A call is decided at once, but many must not keep Placement's database busy.
            rest = self._options.poll_interval
            pause = min(rest, max(_LEAST_PAUSE, 3 * (time.monotonic() - began)))
            await asyncio.sleep(pause)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(rest - pause):
                    await self._wake_up.wait()
        await self._step()  # which leaves nothing for the last copy of a switch to write
        self._keep(self._judge.abandon())
        with contextlib.suppress(Unavailable):
            await self._write()

    async def _step(self) -> None:
        with contextlib.suppress(Unavailable):  # the database's own log has said why
            began = time.monotonic()
            self._claims |= await self._placement.poll()
            self.polled_at = began
            mirrored_at = time.monotonic() - min(self._nova_lag(), self._options.max_lag)
            self._keep(await self._judge.review(self._claims, began, mirrored_at))
            self._claims = {}
            await self._write()

    def _keep(self, judged: list[JudgedCall]) -> None:
        if dropped := self._dropped:
            LOG.warning("The shadow is behind stock. Calls that it has dropped: %d more.", dropped)
            judged.append(JudgedCall(self._store.clock(), CallOutcome.DROPPED, calls=dropped))
            self._dropped = 0
        for call in judged:
            self.counts[call.outcome.value] += call.calls
        self._unwritten += judged

    async def _write(self) -> None:
        if self._unwritten:
            await stored.record(self._store, self._unwritten)
            self._unwritten = []

    async def _read_answers(self) -> None:
        if request_ids := {call.request_id for call in self._judge.unanswered()}:
            for answer in await self._nova.answers(request_ids):
                self._judge.answer(*answer)
                self._wake_up.set()

    async def _sweep(self) -> None:
        await self._nova.find_cells()
        await stored.trim(self._store)
