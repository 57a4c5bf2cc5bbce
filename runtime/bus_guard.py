"""Keeping a service off a bus whose other services use another database.

Schedulers share one queue, and so do conductors. One with another database would take its share of
the requests, and answer them with hosts that the callers do not have.

The broker says how many processes read each queue. Nova's scheduler reads ``scheduler`` but not our
diagnostics' queue, which tells the two kinds apart. Each of our own services is a *member*: it
reads the members' queue, to be counted, and a queue named for its record in the database, so that
those with the same database can find it. A member that cannot be found has another database.

A quorum queue of RabbitMQ 3.10 still counts the readers that were connected to a node that is down.
So readers that cannot be found are ignored if every message to the members' queue is
answered by one of ours.
"""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from oslo_messaging import Target

from ..objects.errors import KilonovaError, Unavailable
from ..rpc import Context, RpcClient, RpcServer, Transport, rpc_method
from ..rpc.conductor import ConductorAPI
from ..rpc.diagnostics import DiagnosticsAPI
from ..rpc.scheduler import SchedulerAPI
from ..rpc.wire.failures import RPC_FAILURES
from ..settings import Settings, hide_password
from ..store import Store, services
from ..store.services import ServiceRecord

MEMBERS = "kilonova-members"
_FIRST_MEMBER_VERSION = 3  # older services are no members, and are known only by their records
_NOVA_CONDUCTOR = "conductor"
_QUEUE_OF = {"scheduler": DiagnosticsAPI.TOPIC, "conductor": ConductorAPI.TOPIC}
# Counts disagree for a moment while another service starts, stops or reconnects.
_LOOKS, _PAUSE = 6, 0.5
_REPLY_SECONDS = 2.0
_CALLS_FOR_A_READER = 4  # so that another newcomer's calls do not take a reader's every turn
_SILENT = (
    "a kilonova service on it does not answer, so it may have another database. "
    "If its machine has died, try again once the broker has dropped its connection."
)


class ForeignBus(KilonovaError):
    """The bus is in use by services that have another database."""


@contextlib.asynccontextmanager
async def admitted(
    settings: Settings, bus: Transport, store: Store, records: Sequence[ServiceRecord]
) -> AsyncIterator[None]:
    """Make this process's registered services members of the bus, or raise ForeignBus."""
    records = [record for record in records if record.kind != "api"]
    async with contextlib.AsyncExitStack() as stack:
        if records:
            census = _Census(settings, bus, store, records)
            await _insist(settings, census.objection)  # so one that is refused is never a member
            for record in records:
                await stack.enter_async_context(_membership(bus, store, record))
            census.has_joined = True
            await _insist(settings, census.objection)  # another may have come at the same time
        yield


async def keep_off_nova(settings: Settings, bus: Transport) -> None:
    """Raise ForeignBus if Nova uses the bus. It is for a simulated host, which has no database."""
    await _insist(settings, lambda: _nova_objection(bus, serves_nova=False))


class _Member:
    """Answers the services that are starting."""

    target = Target(version="1.0")

    def __init__(self, store: Store) -> None:
        self._store = store

    @rpc_method
    async def is_registered(self, context: Context, uuid: str) -> bool:
        """Say whether the caller's record is in this member's database."""
        return any(record.uuid == uuid for record in await services.recorded(self._store))


@contextlib.asynccontextmanager
async def _membership(bus: Transport, store: Store, record: ServiceRecord) -> AsyncIterator[None]:
    member = [_Member(store)]
    own_queue = RpcServer(
        bus, member, topic=MEMBERS, server=record.uuid, shared=False, durable_backlog=False
    )
    async with own_queue, RpcServer(bus, member, topic=MEMBERS):
        yield


class _Census:
    """Compares the readers of the bus's queues with the services that our database has."""

    def __init__(
        self, settings: Settings, bus: Transport, store: Store, own: Sequence[ServiceRecord]
    ) -> None:
        self._bus, self._store, self._own = bus, store, own
        self._down_time = settings.default.service_down_time
        self._members = RpcClient(bus, topic=MEMBERS, timeout=_REPLY_SECONDS)
        self.has_joined = False

    async def objection(self) -> str | None:
        """Return why this process may not use the bus, or None if it may."""
        only_schedules = all(record.kind == "scheduler" for record in self._own)
        serves_nova = only_schedules and await services.is_bridged(self._store)
        return await _nova_objection(self._bus, serves_nova) or await self._kilonova_objection()

    async def _kilonova_objection(self) -> str | None:
        count = self._bus.count_consumers
        readers = {kind: await count(queue) for kind, queue in _QUEUE_OF.items()}
        unexplained = members = await count(MEMBERS)
        recent = await services.recorded(self._store, within=self._down_time)
        ours = Counter(r.kind for r in recent if r.version < _FIRST_MEMBER_VERSION)
        for record in await services.recorded(self._store):
            if not unexplained:
                break
            if record.kind != "api" and await self._is_member(record):
                unexplained -= 1
                ours[record.kind] += record not in self._own  # we read no requests yet
        foreign = [kind for kind, number in readers.items() if number > ours[kind]]
        excess = sum(readers[kind] - ours[kind] for kind in foreign)
        if excess <= unexplained:
            answers = await self._ask_every_reader(members) if unexplained else {True}
            # If all of the readers are dead, the look that follows our joining has our own answers.
            if answers == {True} or (answers == {None} and not self.has_joined):
                return None
            if False not in answers:
                return _SILENT
        return (
            f"a kilonova {' and '.join(foreign) or 'service'} with another database than "
            f"{self._store.database.address.shown} is using it, and each would answer requests "
            "that are meant for the other. Services of one cloud need the same database, and "
            "another cloud needs a virtual host of its own."
        )

    async def _is_member(self, record: ServiceRecord) -> bool:
        if not await self._bus.count_consumers(f"{MEMBERS}.{record.uuid}"):
            return False
        if record in self._own:
            return True
        # A copy of a database has the records of the original's services, but they lack ours.
        # With no answer, it hangs, or its machine has died and the broker has yet to notice.
        return await self._knows_us(record.uuid) is not False

    async def _ask_every_reader(self, readers: int) -> set[bool | None]:
        """Ask every reader of the members' queue, which gives them its messages in turn."""
        calls = (self._knows_us(None) for _ in range(_CALLS_FOR_A_READER * readers))
        return set(await asyncio.gather(*calls))

    async def _knows_us(self, member: str | None) -> bool | None:
        """Ask a member, or any, whether it has our record. None stands for no answer."""
        args = {"uuid": self._own[0].uuid}
        try:
            return bool(
                await self._members.call(
                    Context(), "is_registered", args, version="1.0", server=member
                )
            )
        except (Unavailable, *RPC_FAILURES):
            return None


async def _nova_objection(bus: Transport, serves_nova: bool) -> str | None:
    schedulers = await bus.count_consumers(SchedulerAPI.TOPIC)
    if schedulers > await bus.count_consumers(DiagnosticsAPI.TOPIC):
        return (
            "a nova-scheduler is using it, and claims resources in another database. "
            "To switch to kilonova, first stop every nova-scheduler."
        )
    if not serves_nova and await bus.count_consumers(_NOVA_CONDUCTOR):
        return (
            "a nova-conductor is using it, and would be given hosts that Nova does not have. "
            "Only a scheduler whose database `kilonova bridge` has filled may serve Nova."
        )
    return None


async def _insist(settings: Settings, objection: Callable[[], Awaitable[str | None]]) -> None:
    """Raise ForeignBus if an objection lasts."""
    for look in range(_LOOKS):
        await asyncio.sleep(_PAUSE if look else 0)
        if (cause := await objection()) is None:
            return
    raise ForeignBus(
        f"Not starting on the bus {hide_password(settings.default.transport_url)}: {cause} "
        "For a twin of a real cloud, give `kilonova up` its nova.conf with --scheduling-config."
    )
