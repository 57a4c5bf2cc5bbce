"""A build: schedule, then spawn, on one host after another."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ...objects.errors import ClaimRefused, NoValidHost
from ...objects.messages.servers import Status
from ...providers.request.model import Candidate
from ...providers.server_group import ServerGroup
from ...store.allocations import ledger
from ...store.engine.unit_of_work import Books, Needs
from ...store.records import Consumer, Failure, Operation, Server, Step
from . import actions, steps
from .actions import Asker
from .steps import Rules, Task


@dataclass(frozen=True, slots=True)
class OpenBuild:
    rules: Rules
    uuid: str
    servers: Sequence[Server]
    forced_hosts: tuple[str, ...] = ()
    request_id: str = ""

    def declare(self, needs: Needs) -> None:
        needs.servers.update(server.uuid for server in self.servers)

    def apply(self, books: Books) -> list[Task]:
        due = []
        for server in self.servers:
            if books.servers.get(server.uuid) is None:  # else the request has come twice
                if books.consumers.get(server.uuid):
                    raise ClaimRefused(f"{server.uuid} is another consumer's UUID.")
                books.servers.put(server)
                asker = Asker(self.request_id, server.project_id, server.user_id)
                actions.begin(books, server.uuid, server.uuid, actions.CREATE, asker)
                operation = steps.opened(books, self.rules, server, self.uuid)
                operation = replace(operation, forced_hosts=self.forced_hosts)
                due.append(steps.begin(books, self.rules, operation, Step.SCHEDULE))
        return due


@dataclass(frozen=True, slots=True)
class Assign:
    """Send each server to the first of its candidates that can still be claimed."""

    rules: Rules
    candidates: Sequence[tuple[Operation, Sequence[Candidate]]]
    group: ServerGroup | None

    def declare(self, needs: Needs) -> None:
        ledger.declare_group(needs, self.group)
        needs.for_work(operation.server_uuid for operation, _ in self.candidates)
        for _, candidates in self.candidates:
            needs.nodes.update(candidate.root_uuid for candidate in candidates)
            needs.providers.update(uuid for c in candidates for uuid in c.allocations)

    def apply(self, books: Books) -> list[Task]:
        return [
            self._assign(books, current, candidates)
            for operation, candidates in self.candidates
            if (current := steps.unchanged(books, operation))
        ]

    def _assign(self, books: Books, operation: Operation, candidates: Sequence[Candidate]) -> Task:
        server = books.servers[operation.server_uuid]
        for rank, candidate in enumerate(candidates, 1):
            try:
                with books.all_or_nothing():
                    self._claim(books, server, candidate)
            except (ClaimRefused, NoValidHost):
                continue
            operation = replace(operation, alternates=tuple(candidates[rank:]))
            return steps.begin(books, self.rules, operation, Step.SPAWN)
        # Losing a race is no failure of the build, so the scheduler is simply asked again.
        ledger.release(books, server.uuid)
        return steps.begin(books, self.rules, replace(operation, alternates=()), Step.SCHEDULE)

    def _claim(self, books: Books, server: Server, candidate: Candidate) -> None:
        node = books.providers.get(candidate.root_uuid)
        host = books.hosts.get(node.host_uuid) if node else None
        if host is None or host.disabled:
            raise ClaimRefused("The host no longer takes servers.")
        held = books.consumers.get(server.uuid)
        if held is None or held.allocations != candidate.allocations:
            if group := self.group:
                members = ledger.members_to_join(books, group, [server.uuid])
                ledger.admit(books, group, members, candidate.root_uuid)
            consumer = Consumer(
                server.uuid, server.project_id, server.user_id, group.uuid if group else None
            )
            ledger.allocate(books, replace(consumer, allocations=candidate.allocations))
        steps.update(books, server.uuid, host_uuid=host.uuid, node_uuid=candidate.root_uuid)


@dataclass(frozen=True, slots=True)
class Build:
    """What follows each thing that can happen to a build."""

    books: Books
    rules: Rules
    operation: Operation
    silent_hosts: Collection[str] = ()

    def succeeded(self) -> list[Task]:
        uuid = self.operation.server_uuid
        self._count_on_host(failed=False)
        self.books.operations.delete(uuid)
        steps.update(self.books, uuid, status=Status.ACTIVE)
        actions.end(self.books, uuid)
        return []

    def failed(self, reason: str) -> list[Task]:
        self._count_on_host(failed=True)
        return self._move_on(reason)

    def expired(self) -> list[Task]:
        books, operation = self.books, self.operation
        if books.now >= operation.deadline:
            waited = "the scheduler" if operation.step is Step.SCHEDULE else "its host"
            return self.refused(f"The build timed out while it waited for {waited}.")
        host_uuid = books.servers[operation.server_uuid].host_uuid
        gone = not steps.is_reachable(books, host_uuid, self.silent_hosts)
        if operation.step is Step.SPAWN and gone:
            return self._move_on("The host went down.")
        return [steps.repeat(books, self.rules, operation)]

    def refused(self, reason: str) -> list[Task]:
        uuid, fault = self.operation.server_uuid, steps.with_failures(reason, self.operation)
        steps.close(self.books, uuid, Status.ERROR, fault)
        actions.fail(self.books, uuid, fault)
        return []

    def _move_on(self, reason: str) -> list[Task]:
        books, uuid = self.books, self.operation.server_uuid
        left = steps.task(books, self.operation)
        failures = (*self.operation.failures, Failure(left.host, left.node, reason))
        operation = replace(self.operation, failures=failures)
        actions.fail_event(books, uuid, reason)
        if len(failures) >= self.rules.max_attempts:
            return replace(self, operation=operation).refused(
                f"The build failed on every host that it may try ({len(failures)})."
            )
        ledger.release(books, uuid)
        steps.update(books, uuid, host_uuid=None, node_uuid=None)
        return [steps.begin(books, self.rules, operation, Step.SCHEDULE)]

    def _count_on_host(self, *, failed: bool) -> None:
        books = self.books
        if node := books.providers.get(books.servers[self.operation.server_uuid].node_uuid):
            usage = books.usage(node.uuid)
            books.usages.put(replace(usage, failed_builds=usage.failed_builds + 1 if failed else 0))
