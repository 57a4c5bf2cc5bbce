"""Calling the scheduler's ``select_destinations`` for a build or a move."""

import asyncio
from collections import Counter
from collections.abc import Sequence

import orjson

from ..concurrency import Throttle
from ..objects import Selection, SerializedSpec
from ..objects.base import check
from ..objects.errors import NoValidHost
from ..objects.primitives import Json, fields_of
from ..objects.spec_view import SpecView
from ..providers.numa.request import request_of
from ..providers.request.from_spec import resource_request
from ..providers.request.model import Candidate
from ..providers.server_group import ServerGroup
from ..rpc import Context
from ..rpc.compute import ComputeAPI, first_version_with
from ..rpc.scheduler import SchedulerAPI
from ..store import Store
from ..store.queries.operations import cell_of, hosts_unable_to
from ..store.records import Migration, Operation
from .node_fit import NodeFit
from .operations.build import AssignBuild
from .operations.move import AssignMove
from .operations.move_claims import FindKeptSharingProviders
from .operations.steps import DueStep, OperationLimits
from .request_specs import keeping_sharing_providers, spec_for_build, spec_for_move

_READ_AT_ONCE = 50  # servers of a reply


class Destinations:
    """Finds candidate hosts: the alternates that an operation has left, or else new ones."""

    def __init__(self, store: Store, limits: OperationLimits, scheduler: SchedulerAPI) -> None:
        self._store = store
        self._limits = limits
        self._scheduler = scheduler
        self._fit = NodeFit(store, Throttle())
        self._throttle = Throttle()

    async def find(self, context: Context, batch: Sequence[DueStep]) -> AssignBuild | AssignMove:
        """Return the change that assigns the servers to hosts, or raise the scheduler's refusal."""
        if migration := batch[0].migration:
            return await self._for_move(context, batch[0], migration)
        return await self._for_build(context, batch)

    async def _for_build(self, context: Context, batch: Sequence[DueStep]) -> AssignBuild:
        operations = [due.operation for due in batch]
        spec = spec_for_build(batch)
        if alternates := operations[0].alternates:
            candidates: list[Sequence[Candidate]] = [alternates]
        else:
            candidates = await self._select(context, operations, spec)
        choices = list(zip(operations, candidates, strict=True))
        drops = first_version_with(ComputeAPI.TASKS) if batch[0].server.is_shelved else None
        group = _group(spec.view()) if fields_of(spec.primitive).get("instance_group") else None
        return AssignBuild(self._limits, choices, group, drops)

    async def _for_move(self, context: Context, due: DueStep, migration: Migration) -> AssignMove:
        view = spec_for_move(due, migration).view()
        candidates = due.operation.alternates or await self._select_for_move(
            context, due, migration, view
        )
        totals = resource_request(view).totals()
        return AssignMove(self._limits, due.operation, candidates, _group(view), totals)

    async def _select_for_move(
        self, context: Context, due: DueStep, migration: Migration, view: SpecView
    ) -> Sequence[Candidate]:
        operation = due.operation
        # Listing the unable hosts reads every host, so it is done only after a first try failed.
        is_retry = operation.epoch > 1 and not migration.requested_host
        source = migration.source.host_uuid
        unable = (
            await hosts_unable_to(self._store, migration.kind, source, migration.state_after)
            if is_retry
            else {}
        )
        whole = spec_for_move(due, migration, list(unable), await cell_of(self._store, source))
        kept = await self._store.read(
            FindKeptSharingProviders(due.server.uuid, resource_request(view))
        )
        refusals = []
        # Hosts that reach the server's sharing providers come first: they need no second copy.
        for spec in [keeping_sharing_providers(whole, kept), whole] if kept else [whole]:
            try:
                found = await self._select(context, [operation], spec)
            except NoValidHost as refusal:
                refusals.append(refusal.reason)
            else:
                return found[0]
        if kept:
            refusals[0] = f"Keeping its shared {', '.join(kept)}: {refusals[0]} Otherwise:"
        for reason, count in Counter(unable.values()).items():
            refusals.append(f"{count} of the hosts are ignored as {reason}.")
        raise NoValidHost(" ".join(refusals))

    async def _select(
        self, context: Context, operations: Sequence[Operation], spec: SerializedSpec
    ) -> list[Sequence[Candidate]]:
        """Send the RequestSpec to the scheduler, and return each server's candidates."""
        uuids = [operation.server_uuid for operation in operations]
        reply = await self._scheduler.select_as_primitives(context, spec.primitive, uuids)
        answers = list(zip(operations, reply, strict=True))
        if not _fields(reply[0][0]).get("allocation_request"):
            view = spec.view()
            return await asyncio.gather(
                *(
                    self._on_node(o, _fields(chosen)["nodename"], view)
                    for o, (chosen, *_) in answers
                )
            )
        candidates: list[Sequence[Candidate]] = []
        for _, selections in answers:
            candidates.append([_candidate(selection) for selection in selections])
            if len(candidates) % _READ_AT_ONCE == 0:
                await self._throttle()
        return candidates

    async def _on_node(
        self, operation: Operation, node: str, view: SpecView
    ) -> Sequence[Candidate]:
        """Work out the allocations on a node, which a legacy reply lacks."""
        extra_specs = dict(view.flavor.extra_specs)
        devices = bool(view.pci_requests) or "pci_passthrough:alias" in extra_specs
        return await self._fit.choices(operation, node, request_of(view).resources, devices)


def _fields(selection: Json) -> Json:
    check(selection, Selection)
    return fields_of(selection)


def _candidate(selection: Json) -> Candidate:
    fields = _fields(selection)
    request = orjson.loads(fields["allocation_request"])
    return Candidate(
        fields["compute_node_uuid"],
        {uuid: each["resources"] for uuid, each in request["allocations"].items()},
        {suffix: tuple(uuids) for suffix, uuids in request.get("mappings", {}).items()},
    )


def _group(view: SpecView) -> ServerGroup | None:
    return ServerGroup.of(view.group) if view.group else None
