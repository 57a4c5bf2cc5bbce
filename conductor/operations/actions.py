"""Instance actions: what was asked of a server, and how it went.

The open action also remembers the roots whose ``io_ops`` it raised, so it takes back exactly that.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from ...objects.messages.servers import Status
from ...store.engine.unit_of_work import Prefetch, UnitOfWork
from ...store.records import UNKNOWN_OWNER, Action, Event, Server

CREATE, DELETE = "create", "delete"
OUTCOME = "outcome"  # the event that sums up a failure which was no single step's


@dataclass(frozen=True, slots=True)
class Requester:
    """The request behind an action."""

    request_id: str = ""
    project_id: str = UNKNOWN_OWNER
    user_id: str = UNKNOWN_OWNER


def begin(unit: UnitOfWork, server_uuid: str, uuid: str, name: str, requester: Requester) -> None:
    """Open an action. It cuts short any whose operation is still under way."""
    if unit.operations.get(server_uuid):
        fail(unit, server_uuid, f"It was cut short by the action {name}.")
    else:
        end_as_it_turned_out(unit, unit.servers[server_uuid])
    request_id = requester.request_id or f"req-{uuid}"
    owner = requester.project_id, requester.user_id
    unit.actions.put(
        Action(uuid, server_uuid, name, request_id, *owner, unit.now, unit.now, server_uuid)
    )


def start_event(unit: UnitOfWork, server_uuid: str, name: str, host: str | None) -> None:
    """Note that a step begins. The one before it went well, unless it was ended already."""
    if action := unit.actions.first("open_for", server_uuid):
        events = (*_finished(action.events, unit.now), Event(name, host, unit.now))
        unit.actions.put(replace(action, events=events, updated_at=unit.now))


def fail_event(unit: UnitOfWork, server_uuid: str, reason: str) -> None:
    if action := unit.actions.first("open_for", server_uuid):
        events = _finished(action.events, unit.now, reason)
        unit.actions.put(replace(action, events=events, updated_at=unit.now))


def end(unit: UnitOfWork, server_uuid: str) -> None:
    set_busy(unit, server_uuid, ())
    if action := unit.actions.first("open_for", server_uuid):
        events = _finished(action.events, unit.now)
        unit.actions.put(replace(action, events=events, open_for=None, updated_at=unit.now))


def fail(unit: UnitOfWork, server_uuid: str, reason: str) -> None:
    """End the open action as a failure. Its last event says why."""
    if action := unit.actions.first("open_for", server_uuid):
        if not action.events or action.events[-1].finished_at is not None:
            start_event(unit, server_uuid, OUTCOME, None)
        fail_event(unit, server_uuid, reason)
        end(unit, server_uuid)


def conclude(unit: UnitOfWork, server_uuid: str, reason: str) -> None:
    """The same, where the step in hand went well: it cleared up after the failure."""
    action = unit.actions.first("open_for", server_uuid)
    if action and action.failure != reason:
        start_event(unit, server_uuid, OUTCOME, None)
        fail_event(unit, server_uuid, reason)
    end(unit, server_uuid)


def set_busy(unit: UnitOfWork, server_uuid: str, roots: Collection[str]) -> None:
    """Count the server's work in the ``io_ops`` of these roots, and of no others."""
    action = unit.actions.first("open_for", server_uuid)
    if action and action.busy_roots != (wanted := frozenset(roots)):
        _count_io(unit, action.busy_roots - wanted, -1)
        _count_io(unit, wanted - action.busy_roots, +1)
        unit.actions.put(replace(action, busy_roots=wanted))


@dataclass(frozen=True, slots=True)
class CloseAbandoned:
    """Close the actions whose operation was ended by a conductor that keeps none."""

    server_uuids: Sequence[str]

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.for_work(self.server_uuids)

    def apply(self, unit: UnitOfWork) -> None:
        for server in filter(None, map(unit.servers.get, self.server_uuids)):
            if unit.operations.get(server.uuid) is None:
                end_as_it_turned_out(unit, server)


def end_as_it_turned_out(unit: UnitOfWork, server: Server) -> None:
    action = unit.actions.first("open_for", server.uuid)
    if action is None:
        return
    if server.status is Status.ERROR:
        fail(unit, server.uuid, server.fault or "It failed.")
    elif server.status is Status.DELETED and action.name != DELETE:
        fail(unit, server.uuid, "The server was deleted.")
    else:
        end(unit, server.uuid)


def _finished(
    events: tuple[Event, ...], now: float, failure: str | None = None
) -> tuple[Event, ...]:
    if events and events[-1].finished_at is None:
        return (*events[:-1], replace(events[-1], finished_at=now, failure=failure))
    return events


def _count_io(unit: UnitOfWork, roots: Iterable[str], change: int) -> None:
    for uuid in roots:
        if unit.providers.get(uuid):
            usage = unit.usage(uuid)
            unit.usages.put(replace(usage, io_ops=max(0, usage.io_ops + change)))
