"""Builds and deletes as state machines. Each change returns the steps that are now due.

A step may be lost, or done twice. Its lease and its epoch make both harmless.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..objects.errors import ClaimRefused, NotFound
from ..objects.server import Attempt, Status
from ..providers.groups import ServerGroup
from ..providers.inventory import Allocations
from ..providers.request import Candidate
from ..settings import Settings
from . import ledger
from .books import Books, Needs
from .records import Consumer, Failure, Operation, Server, Step


@dataclass(frozen=True, slots=True)
class Task:
    """An operation's next step, with all that is needed to carry it out."""

    operation: Operation
    server: Server
    host: str = ""
    node: str = ""
    allocations: Allocations | None = None


@dataclass(frozen=True, slots=True)
class Rules:
    lease_time: float
    timeout: float
    max_attempts: int

    @classmethod
    def of(cls, settings: Settings) -> "Rules":
        conductor = settings.conductor
        return cls(conductor.lease_time, conductor.build_timeout, settings.scheduler.max_attempts)


@dataclass(frozen=True, slots=True)
class OpenBuild:
    rules: Rules
    uuid: str
    servers: Sequence[Server]
    forced_hosts: tuple[str, ...] = ()

    def declare(self, needs: Needs) -> None:
        needs.servers.update(server.uuid for server in self.servers)

    def apply(self, books: Books) -> list[Task]:
        tasks = []
        for server in self.servers:
            if books.servers.get(server.uuid) is None:  # else the request has come twice
                if books.consumers.get(server.uuid):
                    raise ClaimRefused(f"{server.uuid} is another consumer's UUID.")
                books.servers.put(server)
                operation = _opened(books, self.rules, server, self.uuid)
                operation = replace(operation, forced_hosts=self.forced_hosts)
                tasks.append(_begin(books, self.rules, operation, Step.SCHEDULE))
        return tasks


@dataclass(frozen=True, slots=True)
class Assign:
    """Send each server to the first of its candidates that can still be claimed."""

    rules: Rules
    candidates: Sequence[tuple[Operation, Sequence[Candidate]]]
    group: ServerGroup | None

    def declare(self, needs: Needs) -> None:
        ledger.declare_group(needs, self.group)
        for operation, candidates in self.candidates:
            needs.servers.add(operation.server_uuid)
            needs.nodes.update(candidate.root_uuid for candidate in candidates)
            needs.providers.update(uuid for c in candidates for uuid in c.allocations)

    def apply(self, books: Books) -> list[Task]:
        return [
            self._assign(books, current, candidates)
            for operation, candidates in self.candidates
            if (current := _unchanged(books, operation))
        ]

    def _assign(self, books: Books, operation: Operation, candidates: Sequence[Candidate]) -> Task:
        server = books.servers[operation.server_uuid]
        for rank, candidate in enumerate(candidates, 1):
            try:
                with books.all_or_nothing():
                    self._claim(books, server, candidate)
            except ClaimRefused:
                continue
            operation = replace(operation, alternates=tuple(candidates[rank:]))
            return _begin(books, self.rules, operation, Step.SPAWN)
        # Losing a race is no failure of the build, so the scheduler is simply asked again.
        ledger.release(books, server.uuid)
        return _begin(books, self.rules, replace(operation, alternates=()), Step.SCHEDULE)

    def _claim(self, books: Books, server: Server, candidate: Candidate) -> None:
        node = books.providers.get(candidate.root_uuid)
        host = books.hosts.get(node.host_uuid) if node else None
        if host is None or host.disabled:
            raise ClaimRefused("The host no longer takes servers.")
        held = books.consumers.get(server.uuid)
        if held is None or held.allocations != candidate.allocations:
            if group := self.group:
                members = ledger.members_by_host(books, group, [server.uuid])
                ledger.admit(books, group, members, candidate.root_uuid)
            consumer = Consumer(
                server.uuid, server.project_id, server.user_id, group.uuid if group else None
            )
            ledger.allocate(books, replace(consumer, allocations=candidate.allocations))
        _update(books, server.uuid, host_uuid=host.uuid, node_uuid=candidate.root_uuid)


@dataclass(frozen=True, slots=True)
class Refuse:
    """End builds that cannot be scheduled."""

    operations: Sequence[Operation]
    reason: str

    def declare(self, needs: Needs) -> None:
        needs.servers.update(operation.server_uuid for operation in self.operations)

    def apply(self, books: Books) -> list[Task]:
        for operation in self.operations:
            if current := _unchanged(books, operation):
                _fail(books, current, self.reason)
        return []


@dataclass(frozen=True, slots=True)
class Renew:
    """Keep the lease on steps that are still being worked on, and return those."""

    rules: Rules
    operations: Sequence[Operation]

    def declare(self, needs: Needs) -> None:
        needs.servers.update(operation.server_uuid for operation in self.operations)

    def apply(self, books: Books) -> list[Task]:
        until = books.now + self.rules.lease_time
        current = (_unchanged(books, operation) for operation in self.operations)
        return [_task(books, replace(each, lease_until=until)) for each in current if each]


@dataclass(frozen=True, slots=True)
class Finish:
    """Take an agent's result. Return what is due next, and whether that host owns the guest."""

    rules: Rules
    host_uuid: str
    attempt: Attempt
    failure: str | None

    def declare(self, needs: Needs) -> None:
        needs.servers.add(self.attempt.server_uuid)

    def apply(self, books: Books) -> tuple[list[Task], bool]:
        attempt, tasks = self.attempt, []
        operation = books.operations.get(attempt.server_uuid)
        if (
            operation
            and operation.uuid == attempt.operation
            and operation.step_epoch <= attempt.epoch <= operation.epoch
            and books.servers[attempt.server_uuid].host_uuid == self.host_uuid
        ):
            tasks = self._finish(books, operation)
        return tasks, not is_disowned(books, attempt.server_uuid, self.host_uuid)

    def _finish(self, books: Books, operation: Operation) -> list[Task]:
        if operation.step is Step.SPAWN and self.failure is not None:
            return _move_on(books, self.rules, operation, self.failure)
        if operation.step is Step.SPAWN:
            books.operations.delete(operation.server_uuid)
            _update(books, operation.server_uuid, status=Status.ACTIVE)
        elif self.failure is None:  # a destroy that failed is tried again when its lease expires
            _close(books, operation.server_uuid, Status.DELETED)
        return []


@dataclass(frozen=True, slots=True)
class OpenDelete:
    """A delete takes the place of whatever else was under way."""

    rules: Rules
    uuid: str
    server_uuid: str
    silent_hosts: Collection[str]

    def declare(self, needs: Needs) -> None:
        needs.servers.add(self.server_uuid)

    def apply(self, books: Books) -> list[Task]:
        if (server := books.servers.get(self.server_uuid)) is None:
            raise NotFound(f"There is no server {self.server_uuid}.")
        running = books.operations.get(server.uuid)
        if server.status is Status.DELETED or (running and running.step is Step.DESTROY):
            return []
        if not _is_reachable(books, server, self.silent_hosts):
            _close(books, server.uuid, Status.DELETED)
            return []
        operation = _opened(books, self.rules, server, self.uuid)
        return [_begin(books, self.rules, operation, Step.DESTROY)]


@dataclass(frozen=True, slots=True)
class TakeOver:
    """Repeat the steps whose lease has expired, or give up on their host."""

    rules: Rules
    uuid: str
    silent_hosts: Collection[str]

    def declare(self, needs: Needs) -> None:
        needs.operations.add(self.uuid)

    def apply(self, books: Books) -> list[Task]:
        expired = (
            o for o in books.operations.where("uuid", self.uuid) if o.lease_until <= books.now
        )
        return [task for operation in expired for task in self._take(books, operation)]

    def _take(self, books: Books, operation: Operation) -> list[Task]:
        server = books.servers[operation.server_uuid]
        late = books.now >= operation.deadline
        gone = not _is_reachable(books, server, self.silent_hosts)
        if operation.step is Step.DESTROY and (late or gone):
            _close(books, server.uuid, Status.DELETED)  # the agent clears up when it is back
            return []
        if late:
            waited = "the scheduler" if operation.step is Step.SCHEDULE else "its host"
            _fail(books, operation, f"The build timed out while it waited for {waited}.")
            return []
        if operation.step is Step.SPAWN and gone:
            return _move_on(books, self.rules, operation, "The host went down.")
        until = books.now + self.rules.lease_time
        return [_task(books, replace(operation, epoch=operation.epoch + 1, lease_until=until))]


def is_disowned(books: Books, server_uuid: str, host_uuid: str) -> bool:
    """Say whether a host must not run a guest. One that the store never knew is left alone."""
    server, operation = books.servers.get(server_uuid), books.operations.get(server_uuid)
    deleting = operation is not None and operation.step is Step.DESTROY
    return server is not None and (server.host_uuid != host_uuid or deleting)


def _opened(books: Books, rules: Rules, server: Server, uuid: str) -> Operation:
    return Operation(server.uuid, uuid, Step.SCHEDULE, 0, 0, books.now, books.now + rules.timeout)


def _unchanged(books: Books, known: Operation) -> Operation | None:
    """Return the stored operation, unless it has moved on or been taken over."""
    stored = books.operations.get(known.server_uuid)
    return stored if stored and (stored.uuid, stored.epoch) == (known.uuid, known.epoch) else None


def _begin(books: Books, rules: Rules, operation: Operation, step: Step) -> Task:
    epoch, until = operation.epoch + 1, books.now + rules.lease_time
    return _task(
        books, replace(operation, step=step, epoch=epoch, step_epoch=epoch, lease_until=until)
    )


def _task(books: Books, operation: Operation) -> Task:
    books.operations.put(operation)
    server = books.servers[operation.server_uuid]
    host, node = books.hosts.get(server.host_uuid), books.providers.get(server.node_uuid)
    consumer = books.consumers.get(server.uuid)
    return Task(
        operation,
        server,
        host.name if host else "",
        node.name if node else "",
        consumer.allocations if consumer else None,
    )


def _move_on(books: Books, rules: Rules, operation: Operation, reason: str) -> list[Task]:
    """Leave a host on which the build failed."""
    left = _task(books, operation)
    failures = (*operation.failures, Failure(left.host, left.node, reason))
    operation = replace(operation, failures=failures)
    if len(failures) >= rules.max_attempts:
        _fail(
            books, operation, f"The build failed on every host that it may try ({len(failures)})."
        )
        return []
    ledger.release(books, operation.server_uuid)
    _update(books, operation.server_uuid, host_uuid=None, node_uuid=None)
    return [_begin(books, rules, operation, Step.SCHEDULE)]


def _fail(books: Books, operation: Operation, reason: str) -> None:
    tried = "".join(f" Tried {each.node}: {each.reason}" for each in operation.failures)
    _close(books, operation.server_uuid, Status.ERROR, reason + tried)


def _close(books: Books, server_uuid: str, status: Status, fault: str | None = None) -> None:
    """End a server's operation with nothing claimed."""
    ledger.release(books, server_uuid)
    books.operations.delete(server_uuid)
    _update(books, server_uuid, status=status, fault=fault, host_uuid=None, node_uuid=None)


def _update(books: Books, server_uuid: str, **fields: Any) -> None:
    books.servers.put(replace(books.servers[server_uuid], updated_at=books.now, **fields))


def _is_reachable(books: Books, server: Server, silent_hosts: Collection[str]) -> bool:
    host = books.hosts.get(server.host_uuid)
    return host is not None and not host.forced_down and host.uuid not in silent_hosts
