"""A build as a state machine.

schedule -> spawn -> ACTIVE
schedule -> spawn -> schedule ...    after a failure, until max_attempts hosts have failed

An unshelve has ``drop_copy`` before each ``spawn``, as its host may have kept a copy from an
earlier time, which ``spawn`` would take for its own work. If it fails, the server stays shelved.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ...objects.errors import ClaimRefused, NoValidHost
from ...objects.messages.servers import ServerDetails, Status
from ...providers.request.model import Candidate
from ...providers.server_group import ServerGroup
from ...store.allocations import groups, ledger
from ...store.engine.unit_of_work import Prefetch, UnitOfWork
from ...store.records import Consumer, Failure, Operation, Server, Step
from ...store.servers import addresses, quotas, shelved_images
from ...store.servers.details import NO_DETAILS, put_details
from . import actions, steps
from .actions import Requester
from .steps import DueStep, OperationLimits


@dataclass(frozen=True, slots=True)
class OpenBuild:
    """Stores new servers, each with an operation whose first step is to schedule it.

    It stores as many as the project's quota allows, and raises if that is below ``min_count``.
    """

    limits: OperationLimits
    uuid: str
    servers: Sequence[Server]
    forced_hosts: tuple[str, ...] = ()
    request_id: str = ""
    details: ServerDetails = NO_DETAILS
    min_count: int | None = None  # None means all of them

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.servers.update(server.uuid for server in self.servers)
        quotas.declare_use(prefetch, self.servers[0].project_id)

    def apply(self, unit: UnitOfWork) -> list[DueStep]:
        first, count = self.servers[0], len(self.servers)
        if unit.servers.get(first.uuid):
            return []  # the request has come twice
        quotas.check_count(unit, first.project_id, "metadata_items", len(self.details.metadata))
        allowed = quotas.servers_allowed(unit, first, self.min_count or count, count)
        return [self._open(unit, server) for server in self.servers[:allowed]]

    def _open(self, unit: UnitOfWork, server: Server) -> DueStep:
        if unit.servers.get(server.uuid) or unit.consumers.get(server.uuid):
            raise ClaimRefused(f"{server.uuid} is another consumer's UUID.")
        unit.servers.put(server)
        put_details(unit, server.uuid, self.details)
        requester = Requester(self.request_id, server.project_id, server.user_id)
        actions.begin(unit, server.uuid, server.uuid, actions.CREATE, requester)
        operation = steps.new_operation(unit, self.limits, server, self.uuid)
        operation = replace(operation, forced_hosts=self.forced_hosts)
        return steps.begin(unit, self.limits, operation, Step.SCHEDULE)


@dataclass(frozen=True, slots=True)
class AssignBuild:
    """Sends each server to the first of its candidates that can still be claimed."""

    limits: OperationLimits
    candidates: Sequence[tuple[Operation, Sequence[Candidate]]]
    group: ServerGroup | None
    drops_copies_from: int | None = None  # for an unshelve, the oldest service version that can

    def declare(self, prefetch: Prefetch) -> None:
        groups.declare_admission(prefetch, self.group)
        prefetch.for_work(operation.server_uuid for operation, _ in self.candidates)
        prefetch.every_agent |= self.drops_copies_from is not None
        for _, candidates in self.candidates:
            prefetch.nodes.update(candidate.root_uuid for candidate in candidates)
            prefetch.providers.update(uuid for c in candidates for uuid in c.allocations)

    def apply(self, unit: UnitOfWork) -> list[DueStep]:
        return [
            self._assign(unit, current, candidates)
            for operation, candidates in self.candidates
            if (current := steps.if_current(unit, operation))
        ]

    def _assign(
        self, unit: UnitOfWork, operation: Operation, candidates: Sequence[Candidate]
    ) -> DueStep:
        server = unit.servers[operation.server_uuid]
        for rank, candidate in enumerate(candidates, 1):
            try:
                with unit.all_or_nothing():
                    self._claim(unit, server, candidate)
            except (ClaimRefused, NoValidHost):
                continue
            operation = replace(operation, alternates=tuple(candidates[rank:]))
            return steps.begin(unit, self.limits, operation, self._first_step(unit, server.uuid))
        # Losing a race is no failure of the build, so the scheduler is simply asked again.
        ledger.release(unit, server.uuid)
        return steps.begin(unit, self.limits, replace(operation, alternates=()), Step.SCHEDULE)

    def _first_step(self, unit: UnitOfWork, server_uuid: str) -> Step:
        agent = unit.agents.get(unit.servers[server_uuid].host_uuid)
        if self.drops_copies_from and agent and (agent.version or 0) >= self.drops_copies_from:
            return Step.DROP_COPY
        return Step.SPAWN

    def _claim(self, unit: UnitOfWork, server: Server, candidate: Candidate) -> None:
        node = unit.providers.get(candidate.root_uuid)
        host = unit.hosts.get(node.host_uuid) if node else None
        if host is None or host.disabled:
            raise ClaimRefused("The host no longer takes servers.")
        held = unit.consumers.get(server.uuid)
        if held is None or held.allocations != candidate.allocations:
            if group := self.group:
                groups.admit(unit, group, [server.uuid], [candidate.root_uuid])
            consumer = Consumer(
                server.uuid, server.project_id, server.user_id, group.uuid if group else None
            )
            ledger.allocate(unit, replace(consumer, allocations=candidate.allocations))
        steps.update_server(unit, server.uuid, host_uuid=host.uuid, node_uuid=candidate.root_uuid)


@dataclass(frozen=True, slots=True)
class Build:
    """The transitions of a build. Each method takes an event, and returns the steps now due."""

    unit: UnitOfWork
    limits: OperationLimits
    operation: Operation
    silent_hosts: Collection[str] = ()

    def succeeded(self) -> list[DueStep]:
        unit, server = self.unit, self.unit.servers[self.operation.server_uuid]
        if self.operation.step is Step.DROP_COPY:
            return [steps.begin(unit, self.limits, self.operation, Step.SPAWN)]
        self._count_on_host(failed=False)
        unit.operations.delete(server.uuid)
        shelved_images.remove(unit, server)
        steps.update_server(
            unit,
            server.uuid,
            status=Status.ACTIVE,
            state=None,
            launched_at=server.launched_at or unit.now,
            address=addresses.choose(unit, server),
        )
        actions.end(unit, server.uuid)
        return []

    def failed(self, reason: str) -> list[DueStep]:
        self._count_on_host(failed=True)
        return self._reschedule(reason)

    def expired(self) -> list[DueStep]:
        """Handle an expired lease: repeat the step, try another host, or time out."""
        unit, operation = self.unit, self.operation
        if unit.now >= operation.deadline:
            waited = "the scheduler" if operation.step is Step.SCHEDULE else "its host"
            return self.refused(f"The build timed out while it waited for {waited}.")
        host_uuid = unit.servers[operation.server_uuid].host_uuid
        gone = not steps.is_reachable(unit, host_uuid, self.silent_hosts)
        if operation.step is not Step.SCHEDULE and gone:
            return self._reschedule("The host went down.")
        return [steps.repeat(unit, self.limits, operation)]

    def refused(self, reason: str) -> list[DueStep]:
        """End the build with nothing claimed: in ERROR, or still shelved."""
        uuid, fault = self.operation.server_uuid, steps.with_failures(reason, self.operation)
        if self.unit.servers[uuid].is_shelved:
            steps.close(self.unit, uuid, Status.ACTIVE)
        else:
            steps.close(self.unit, uuid, Status.ERROR, fault)
        actions.fail(self.unit, uuid, fault)
        return []

    def _reschedule(self, reason: str) -> list[DueStep]:
        unit, uuid = self.unit, self.operation.server_uuid
        failed = steps.save(unit, self.operation)
        failures = (*self.operation.failures, Failure(failed.host, failed.node, reason))
        operation = replace(self.operation, failures=failures)
        actions.fail_event(unit, uuid, reason)
        if len(failures) >= self.limits.max_attempts:
            return replace(self, operation=operation).refused(
                f"The build failed on every host that it may try ({len(failures)})."
            )
        ledger.release(unit, uuid)
        steps.update_server(unit, uuid, host_uuid=None, node_uuid=None)
        return [steps.begin(unit, self.limits, operation, Step.SCHEDULE)]

    def _count_on_host(self, *, failed: bool) -> None:
        """Update the node's count of builds that have failed in a row."""
        unit = self.unit
        if node := unit.providers.get(unit.servers[self.operation.server_uuid].node_uuid):
            usage = unit.usage(node.uuid)
            unit.usages.put(replace(usage, failed_builds=usage.failed_builds + 1 if failed else 0))
