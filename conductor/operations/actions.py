"""Instance actions: what was asked of a server, and how it went.

The open action also remembers the roots whose ``io_ops`` it raised, so it takes back exactly that.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from ...objects.messages.servers import Status
from ...store.engine.unit_of_work import Books, Needs
from ...store.records import UNKNOWN_OWNER, Action, Event, Server

CREATE, DELETE = "create", "delete"
OUTCOME = "outcome"  # the event that sums up a failure which was no single step's


@dataclass(frozen=True, slots=True)
class Asker:
    """The request behind an action."""

    request_id: str = ""
    project_id: str = UNKNOWN_OWNER
    user_id: str = UNKNOWN_OWNER


def begin(books: Books, server_uuid: str, uuid: str, name: str, asker: Asker) -> None:
    """Open an action. It cuts short any whose operation is still under way."""
    if books.operations.get(server_uuid):
        fail(books, server_uuid, f"It was cut short by the action {name}.")
    else:
        end_as_it_turned_out(books, books.servers[server_uuid])
    request_id = asker.request_id or f"req-{uuid}"
    owner = asker.project_id, asker.user_id
    books.actions.put(
        Action(uuid, server_uuid, name, request_id, *owner, books.now, books.now, server_uuid)
    )


def start_event(books: Books, server_uuid: str, name: str, host: str | None) -> None:
    """Note that a step begins. The one before it went well, unless it was ended already."""
    if action := books.actions.first("open_for", server_uuid):
        events = (*_finished(action.events, books.now), Event(name, host, books.now))
        books.actions.put(replace(action, events=events, updated_at=books.now))


def fail_event(books: Books, server_uuid: str, reason: str) -> None:
    if action := books.actions.first("open_for", server_uuid):
        events = _finished(action.events, books.now, reason)
        books.actions.put(replace(action, events=events, updated_at=books.now))


def end(books: Books, server_uuid: str) -> None:
    set_busy(books, server_uuid, ())
    if action := books.actions.first("open_for", server_uuid):
        events = _finished(action.events, books.now)
        books.actions.put(replace(action, events=events, open_for=None, updated_at=books.now))


def fail(books: Books, server_uuid: str, reason: str) -> None:
    """End the open action as a failure. Its last event says why."""
    if action := books.actions.first("open_for", server_uuid):
        if not action.events or action.events[-1].finished_at is not None:
            start_event(books, server_uuid, OUTCOME, None)
        fail_event(books, server_uuid, reason)
        end(books, server_uuid)


def conclude(books: Books, server_uuid: str, reason: str) -> None:
    """The same, where the step in hand went well: it cleared up after the failure."""
    action = books.actions.first("open_for", server_uuid)
    if action and action.failure != reason:
        start_event(books, server_uuid, OUTCOME, None)
        fail_event(books, server_uuid, reason)
    end(books, server_uuid)


def set_busy(books: Books, server_uuid: str, roots: Collection[str]) -> None:
    """Count the server's work in the ``io_ops`` of these roots, and of no others."""
    action = books.actions.first("open_for", server_uuid)
    if action and action.busy_roots != (wanted := frozenset(roots)):
        _count_io(books, action.busy_roots - wanted, -1)
        _count_io(books, wanted - action.busy_roots, +1)
        books.actions.put(replace(action, busy_roots=wanted))


@dataclass(frozen=True, slots=True)
class CloseAbandoned:
    """Close the actions whose operation was ended by a conductor that keeps none."""

    server_uuids: Sequence[str]

    def declare(self, needs: Needs) -> None:
        needs.for_work(self.server_uuids)

    def apply(self, books: Books) -> None:
        for server in filter(None, map(books.servers.get, self.server_uuids)):
            if books.operations.get(server.uuid) is None:
                end_as_it_turned_out(books, server)


def end_as_it_turned_out(books: Books, server: Server) -> None:
    action = books.actions.first("open_for", server.uuid)
    if action is None:
        return
    if server.status is Status.ERROR:
        fail(books, server.uuid, server.fault or "It failed.")
    elif server.status is Status.DELETED and action.name != DELETE:
        fail(books, server.uuid, "The server was deleted.")
    else:
        end(books, server.uuid)


def _finished(
    events: tuple[Event, ...], now: float, failure: str | None = None
) -> tuple[Event, ...]:
    if events and events[-1].finished_at is None:
        return (*events[:-1], replace(events[-1], finished_at=now, failure=failure))
    return events


def _count_io(books: Books, roots: Iterable[str], change: int) -> None:
    for uuid in roots:
        if books.providers.get(uuid):
            usage = books.usage(uuid)
            books.usages.put(replace(usage, io_ops=max(0, usage.io_ops + change)))
