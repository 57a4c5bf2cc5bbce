"""Asking the scheduler for hosts, for a build or for a move."""

import asyncio
from collections.abc import Sequence

import orjson

from ..objects import Selection, read_spec
from ..objects.errors import NoValidHost
from ..objects.spec_view import SpecView
from ..providers.request.from_spec import resource_request
from ..providers.request.model import Candidate
from ..providers.server_group import ServerGroup
from ..rpc import Context, Json
from ..rpc.scheduler import SchedulerAPI
from ..store import Store
from ..store.records import Migration, Operation
from .operations.leases import Assign, DueStep, OperationLimits
from .operations.lookups import FitToNode
from .operations.move import AssignMove, hosts_unable_to
from .operations.move_claims import FindKeptPools
from .request_specs import keeping_pools, spec_to_move, spec_to_schedule


class Destinations:
    def __init__(self, store: Store, rules: OperationLimits, scheduler: SchedulerAPI) -> None:
        self._store = store
        self._rules = rules
        self._scheduler = scheduler

    async def find(self, context: Context, tasks: Sequence[DueStep]) -> Assign | AssignMove:
        """Return the change that sends the servers to their hosts, or raise the refusal."""
        if migration := tasks[0].migration:
            return await self._for_move(context, tasks[0], migration)
        operations = [task.operation for task in tasks]
        primitive = spec_to_schedule(tasks)
        spec = read_spec(primitive)
        if alternates := operations[0].alternates:
            candidates: list[Sequence[Candidate]] = [alternates]
        else:
            candidates = await self._select(context, operations, primitive, spec)
        return Assign(self._rules, list(zip(operations, candidates, strict=True)), _group(spec))

    async def _for_move(self, context: Context, task: DueStep, migration: Migration) -> AssignMove:
        spec = read_spec(spec_to_move(task, migration))
        candidates = task.operation.alternates or await self._select_for_move(
            context, task, migration, spec
        )
        totals = resource_request(spec).totals()
        return AssignMove(self._rules, task.operation, candidates, _group(spec), totals)

    async def _select_for_move(
        self, context: Context, task: DueStep, migration: Migration, spec: SpecView
    ) -> Sequence[Candidate]:
        operation = task.operation
        # Listing the unable hosts reads every host, so it waits until a first answer was no use.
        wary = operation.epoch > 1 and not migration.requested_host
        unable = await hosts_unable_to(self._store, migration.kind) if wary else []
        whole = spec_to_move(task, migration, unable)
        pools = await self._store.read(FindKeptPools(task.server.uuid, resource_request(spec)))
        refusals = []
        # Hosts that reach the server's pools come first, as they need no second copy.
        for primitive in [keeping_pools(whole, pools), whole] if pools else [whole]:
            try:
                found = await self._select(context, [operation], primitive, read_spec(primitive))
            except NoValidHost as refusal:
                refusals.append(refusal.reason)
            else:
                return found[0]
        if pools:
            refusals[0] = f"Keeping its shared {', '.join(pools)}: {refusals[0]} Otherwise:"
        if unable:
            refusals.append(
                f"{len(unable)} of the hosts are ignored as their driver cannot do this move, "
                "or their agent is too old for compute RPC 1.1."
            )
        raise NoValidHost(" ".join(refusals))

    async def _select(
        self, context: Context, operations: Sequence[Operation], primitive: Json, spec: SpecView
    ) -> list[Sequence[Candidate]]:
        uuids = [operation.server_uuid for operation in operations]
        reply = await self._scheduler.select_destinations(context, primitive, uuids)
        return await asyncio.gather(
            *(self._candidates(o, s, spec) for o, s in zip(operations, reply, strict=True))
        )

    async def _candidates(
        self, operation: Operation, selections: Sequence[Selection], spec: SpecView
    ) -> Sequence[Candidate]:
        if selections[0].allocation_request:
            return [_candidate(selection) for selection in selections]
        node = selections[0].nodename
        devices = bool(spec.pci_requests) or "pci_passthrough:alias" in dict(
            spec.flavor.extra_specs
        )
        found = await self._store.read(FitToNode(operation, node, resource_request(spec), devices))
        if found is None:
            raise NoValidHost(f'The scheduler chose "{node}", which is not in this database.')
        return found


def _candidate(selection: Selection) -> Candidate:
    assert selection.allocation_request is not None
    request = orjson.loads(selection.allocation_request)
    return Candidate(
        selection.compute_node_uuid,
        {uuid: each["resources"] for uuid, each in request["allocations"].items()},
        {suffix: tuple(uuids) for suffix, uuids in request.get("mappings", {}).items()},
    )


def _group(spec: SpecView) -> ServerGroup | None:
    return ServerGroup.of(spec.group) if spec.group else None
