"""An agent's reports: what it reads beforehand, and the edits that it then pushes."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from ...objects.errors import Conflict, InvalidProvider, StaleGeneration
from ...providers.details import Details, NodeDetails
from ...providers.host import Host
from ...providers.provider import SHARING_TRAIT, Allocations, Provider
from ...providers.tree import EditRefusal, TreeEdit
from .. import schema
from ..allocations import ledger
from ..engine.unit_of_work import Prefetch, UnitOfWork
from ..placement.generations import ProviderWithUsage, consumer_generation
from ..records import Consumer
from ..store import Store
from . import trees


def reshape(
    unit: UnitOfWork,
    providers: Iterable[Provider],
    consumers: Sequence[Consumer],
    removed: Iterable[Provider] = (),
) -> None:
    """Store providers and consumers as they are given, in one step, or raise.

    Only the end state has to be valid. The caller declares them all, with the providers that the
    consumers are to hold, and checks generations. Each that changes gains one generation.
    """
    before = {consumer.uuid: unit.consumers.get(consumer.uuid) for consumer in consumers}
    # What moves is released first, so that it neither holds the old inventory nor fills the new.
    for consumer in consumers:
        if stored := before[consumer.uuid]:
            staying = _common(stored.allocations, consumer.allocations)
            ledger.allocate(unit, replace(stored, allocations=staying), check=False)
    for provider in removed:
        trees.remove_provider(unit, provider)
    for provider in providers:
        trees.put_provider(unit, provider)
    for consumer in consumers:
        ledger.allocate(unit, consumer)
        if (stored := before[consumer.uuid]) and consumer.allocations:
            same = replace(consumer, generation=stored.generation) == stored
            unit.consumers.put(replace(consumer, generation=stored.generation + (not same)))


def _common(held: Allocations, wanted: Allocations) -> Allocations:
    shared = {uuid: dict(held[uuid].items() & wanted.get(uuid, {}).items()) for uuid in held}
    return {uuid: resources for uuid, resources in shared.items() if resources}


async def find_hosted_sharing_providers(store: Store) -> list[str]:
    """Return the UUIDs of the sharing providers inside hosts' trees. This scans every provider."""
    columns = schema.providers.c
    shares = sa.type_coerce(columns.traits, sa.Text).contains(f'"{SHARING_TRAIT}"', autoescape=True)
    query = sa.select(columns.uuid).where(columns.host_uuid.is_not(None), shares)
    return list(await store.database.read(lambda connection: connection.scalars(query)))


@dataclass(frozen=True, slots=True)
class ReadSurroundings:
    """Look up a host's providers, and sharing providers that are named or in their aggregates."""

    host_uuid: str
    named: Collection[str]  # names or UUIDs
    hosted_sharing: Collection[str]  # from ``find_hosted_sharing_providers``

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.host_trees.add(self.host_uuid)
        prefetch.providers.update(self.hosted_sharing)
        prefetch.hostless = True

    def apply(self, unit: UnitOfWork) -> list[Provider]:
        own = trees.ReadTrees(self.host_uuid).apply(unit)
        aggregates = {uuid for provider in own for uuid in provider.aggregates}
        hosted = filter(None, map(unit.providers.get, self.hosted_sharing))
        return own + [
            other
            for other in (*unit.providers.where("host_uuid", None), *hosted)
            if other.is_pool and other.host_uuid != self.host_uuid
            if other.aggregates & aggregates or other.name in self.named or other.uuid in self.named
        ]


@dataclass(frozen=True, slots=True)
class ReadAllocations:
    """Look up all that the consumers of some providers hold, in the form that drivers take."""

    provider_uuids: Collection[str]

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.consumers_on.update(self.provider_uuids)

    def apply(self, unit: UnitOfWork) -> dict[str, Any]:
        asked = set(self.provider_uuids)
        return {
            consumer.uuid: {
                "allocations": {
                    uuid: {
                        "generation": ProviderWithUsage.of(unit, uuid).generation,
                        "resources": resources,
                    }
                    for uuid, resources in consumer.allocations.items()
                },
                "project_id": consumer.project_id,
                "user_id": consumer.user_id,
                "consumer_generation": consumer_generation(consumer.generation),
            }
            for consumer in unit.consumers
            if not asked.isdisjoint(consumer.allocations)
        }


@dataclass(frozen=True, slots=True)
class ReportDetails:
    """Store the details of a host's nodes, and of those that it is about to add."""

    host_uuid: str
    nodes: Mapping[str, Details]  # by UUID

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.providers.update(self.nodes)
        prefetch.details.update(self.nodes)

    def apply(self, unit: UnitOfWork) -> None:
        for uuid, details in self.nodes.items():
            # Another host's node is left alone. The report of its tree is what gets the refusal.
            if (node := unit.providers.get(uuid)) is None or node.host_uuid == self.host_uuid:
                unit.details.put(NodeDetails(uuid, details))


@dataclass(frozen=True, slots=True)
class ReportTrees:
    """Store each node's edit whole or not at all, and return the refusals."""

    host_uuid: str
    edits: Sequence[TreeEdit]

    def declare(self, prefetch: Prefetch) -> None:
        for edit in self.edits:
            trees.UpdateTrees(self.host_uuid, edit.changed, edit.removed).declare(prefetch)
            if edit.held is not None:
                prefetch.consumers.update(edit.held)
                prefetch.consumers_on.update(_reshaped(edit))
                prefetch.providers.update(uuid for each in edit.moved.values() for uuid in each)
        prefetch.hosts.add(self.host_uuid)

    def apply(self, unit: UnitOfWork) -> list[EditRefusal]:
        host = trees.known_host(unit, self.host_uuid)
        holders: defaultdict[str, list[str]] = defaultdict(list)
        for consumer in unit.consumers:
            for uuid in consumer.allocations:
                holders[uuid].append(consumer.uuid)
        refusals = []
        for edit in self.edits:
            try:
                with unit.all_or_nothing():
                    _apply(unit, host, edit, holders)
            except (Conflict, InvalidProvider) as error:
                refusals.append(
                    EditRefusal(edit.node, str(error), isinstance(error, StaleGeneration))
                )
        return refusals


def _apply(unit: UnitOfWork, host: Host, edit: TreeEdit, holders: Mapping[str, list[str]]) -> None:
    changed, removed = trees.checked_edits(unit, host, edit.changed, edit.removed)
    consumers = _moved_consumers(unit, edit, holders)
    roots = trees.roots_of(unit, (*changed, *removed))
    before = {consumer.uuid: unit.consumers[consumer.uuid].allocations for consumer in consumers}
    reshape(unit, changed, consumers, removed)
    trees.check_trees(unit, roots)
    for consumer in consumers:
        for uuid, resources in consumer.allocations.items():
            provider = unit.providers[uuid]
            within_reach = provider.host_uuid == host.uuid or provider.is_pool
            if not within_reach and resources != before[consumer.uuid].get(uuid):
                raise Conflict(f'The provider "{provider.name}" does not belong to "{host.name}".')


def _moved_consumers(
    unit: UnitOfWork, edit: TreeEdit, holders: Mapping[str, list[str]]
) -> list[Consumer]:
    """Return the consumers that a reshape moves, with their new allocations.

    The reshape is stale if any claim that it could affect has come, gone or changed.
    """
    if edit.held is None:
        return []
    present = (uuid for provider in _reshaped(edit) for uuid in holders.get(provider, ()))
    for uuid in {*edit.held, *present}:
        consumer = unit.consumers.get(uuid)
        if (consumer.allocations if consumer else None) != edit.held.get(uuid):
            raise StaleGeneration(f'The claims on "{edit.node}" changed during its reshape.')
    if unlisted := edit.moved.keys() - edit.held.keys():
        raise InvalidProvider(f'{min(unlisted)} holds nothing on "{edit.node}".')
    return [replace(unit.consumers[uuid], allocations=to) for uuid, to in edit.moved.items()]


def _reshaped(edit: TreeEdit) -> list[str]:
    """Return the providers whose consumers a reshape has to know.

    Sharing providers are left out, as their other consumers are no part of one node's reshape.
    """
    return [*edit.removed, *(p.uuid for p in edit.changed if not p.is_pool)]
