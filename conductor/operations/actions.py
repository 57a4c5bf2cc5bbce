"""Instance actions: the record of what was asked of a server, and how each step went.

An open action also lists the root providers whose ``io_ops`` it raised, so that it lowers exactly
those when it ends.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from ...objects.messages.servers import Status
from ...store.engine.unit_of_work import Prefetch, UnitOfWork
from ...store.records import UNKNOWN_OWNER, Action, Event, Server

CREATE, DELETE = "create", "delete"
OUTCOME = "outcome"  # the name of the event for a failure that belongs to no single step


@dataclass(frozen=True, slots=True)
class Requester:
    """The request, project and user that asked for an action."""

    request_id: str = ""
    project_id: str = UNKNOWN_OWNER
    user_id: str = UNKNOWN_OWNER


def begin(unit: UnitOfWork, server_uuid: str, uuid: str, name: str, requester: Requester) -> None:
    """Open an action. An earlier one whose operation is still under way ends as a failure."""
    if unit.operations.get(server_uuid):
        fail(unit, server_uuid, f"It was cut short by the action {name}.")
    else:
        end_by_server_status(unit, unit.servers[server_uuid])
    request_id = requester.request_id or f"req-{uuid}"
    owner = requester.project_id, requester.user_id
    unit.actions.put(
        Action(uuid, server_uuid, name, request_id, *owner, unit.now, unit.now, server_uuid)
    )


def start_event(unit: UnitOfWork, server_uuid: str, name: str, host: str | None) -> None:
    """Record that a step begins. An earlier event that is still open ends as a success."""
    if action := unit.actions.first("open_for", server_uuid):
        events = (*_finished(action.events, unit.now), Event(name, host, unit.now))
        unit.actions.put(replace(action, events=events, updated_at=unit.now))


def fail_event(unit: UnitOfWork, server_uuid: str, reason: str) -> None:
    """End the open action's current event as a failure, and leave the action open."""
    if action := unit.actions.first("open_for", server_uuid):
        events = _finished(action.events, unit.now, reason)
        unit.actions.put(replace(action, events=events, updated_at=unit.now))


def end(unit: UnitOfWork, server_uuid: str) -> None:
    """End the server's open action, and stop counting it in ``io_ops``."""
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


def fail_after_cleanup(unit: UnitOfWork, server_uuid: str, reason: str) -> None:
    """End the open action as a failure, although its last step, the cleanup, succeeded."""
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
    """Closes the actions whose operation was ended by an older conductor, which records none."""

    server_uuids: Sequence[str]

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.for_work(self.server_uuids)

    def apply(self, unit: UnitOfWork) -> None:
        for server in filter(None, map(unit.servers.get, self.server_uuids)):
            if unit.operations.get(server.uuid) is None:
                end_by_server_status(unit, server)


def end_by_server_status(unit: UnitOfWork, server: Server) -> None:
    """End the open action as a success or a failure, as the server's status shows."""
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
