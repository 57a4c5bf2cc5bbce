"""All that a Placement holds, as its API shows it, whichever database it is in."""

import contextlib
import functools
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...providers.provider import Allocations, Inventory, Provider, Resources, Usage
from .. import schema
from ..engine.sql import select_in
from .generations import ProviderWithUsage
from .vocabulary import NameKind

T = TypeVar("T")
Progress: TypeAlias = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]
"""A progress display. Given a title and a total, it yields a function that counts work done."""

CUSTOM = "CUSTOM_"
_BATCH = 5000


@dataclass(frozen=True, slots=True)
class ProviderFacts:
    """All that the Placement API shows of a provider."""

    name: str
    parent_uuid: str | None
    root_uuid: str
    generation: int
    inventories: Mapping[str, Inventory]
    traits: frozenset[str]
    aggregates: frozenset[str]


@dataclass(frozen=True, slots=True)
class ConsumerFacts:
    """All that the Placement API shows of a consumer."""

    project_id: str
    user_id: str
    type: str | None
    generation: int
    allocations: Allocations


@dataclass(frozen=True, slots=True)
class Contents:
    """Some or all providers and consumers of a Placement, by UUID, and its custom names."""

    providers: Mapping[str, ProviderFacts] = field(default_factory=dict)
    consumers: Mapping[str, ConsumerFacts] = field(default_factory=dict)
    traits: frozenset[str] = frozenset()  # the custom ones
    resource_classes: frozenset[str] = frozenset()  # likewise

    def apart_from(self, other: "Contents") -> "Contents":
        """Return the contents without the providers and consumers that are the same in another."""
        return Contents(
            {uuid: one for uuid, one in self.providers.items() if one != other.providers.get(uuid)},
            {uuid: one for uuid, one in self.consumers.items() if one != other.consumers.get(uuid)},
            self.traits,
            self.resource_classes,
        )


def no_progress(title: str, total: int) -> AbstractContextManager[Callable[[int], None]]:
    """A progress display that shows nothing."""
    return contextlib.nullcontext(lambda done: None)


def shared(allocations: Allocations) -> Allocations:
    """Return equal allocations, whose amounts are one object for all consumers of one size."""
    return {uuid: _resources(tuple(held.items())) for uuid, held in allocations.items()}


@functools.lru_cache(maxsize=4096)
def _resources(amounts: Iterable[tuple[str, int]]) -> Resources:
    return dict(amounts)


def unequal(one: Mapping[str, T], other: Mapping[str, T]) -> list[str]:
    """Return the keys that only one has, or whose values differ."""
    return sorted(key for key in one.keys() | other.keys() if one.get(key) != other.get(key))


def batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """Split items into batches. Short statements keep a long transaction from looking idle."""
    return (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))


def consumer_rows() -> list[sa.Select[*tuple[Any, ...]]]:
    """Return the store's queries for ``digests``."""
    row, held = schema.consumers.c, schema.allocations.c
    return [
        sa.select(row.uuid, row.project_id, row.user_id, row.type, row.generation + 1),
        sa.select(held.consumer_uuid, held.provider_uuid, held.resource_class, held.amount),
    ]


async def read_totals(connection: AsyncConnection) -> tuple[int, ...]:
    """Return the number of consumers, and then other figures of which any write changes one."""
    totals: list[int] = []
    for table in (schema.consumers, schema.providers):
        figures = sa.select(sa.func.count(), sa.func.sum(table.c.generation))
        totals += (await connection.execute(figures)).one()
    totals.append(await connection.scalar(sa.select(sa.func.sum(schema.usages.c.generation))) or 0)
    return tuple(totals)


async def read_providers(connection: AsyncConnection, uuids: Collection[str] | None) -> Contents:
    """Read some providers or, with None, all of them, and the custom names."""

    async def rows(table: sa.Table) -> Sequence[Any]:
        if uuids is None:
            return (await connection.execute(table.select())).all()
        return await select_in(connection, table.columns[0], uuids)

    usages = {row[0]: Usage(*row) for row in await rows(schema.usages)}
    providers = {
        row[0]: _provider(ProviderWithUsage(Provider(*row), usages.get(row[0]) or Usage(row[0])))
        for row in await rows(schema.providers)
    }
    names = (await connection.execute(schema.custom_names.select())).all()

    def custom(kind: NameKind, used: set[frozenset[str]]) -> frozenset[str]:
        created = {row.name for row in names if row.kind == kind}
        return frozenset(name for name in created.union(*used) if name.startswith(CUSTOM))

    return Contents(
        providers,
        {},
        custom(NameKind.TRAIT, {one.traits for one in providers.values()}),
        custom(NameKind.RESOURCE_CLASS, {frozenset(p.inventories) for p in providers.values()}),
    )


async def read_consumers(
    connection: AsyncConnection, uuids: Collection[str]
) -> dict[str, ConsumerFacts]:
    """Read those of some consumers that exist."""
    held: dict[str, dict[str, dict[str, int]]] = {}
    for uuid, provider, name, amount, _ in await select_in(
        connection, schema.allocations.c.consumer_uuid, uuids
    ):
        held.setdefault(uuid, {}).setdefault(sys.intern(provider), {})[name] = amount
    owners = consumer_rows()[0].where(schema.consumers.c.uuid.in_(held))
    return {
        uuid: ConsumerFacts(
            sys.intern(project), sys.intern(user), kind and sys.intern(kind), n, shared(held[uuid])
        )
        for uuid, project, user, kind, n in (await connection.execute(owners) if held else ())
    }


def _provider(current: ProviderWithUsage) -> ProviderFacts:
    provider = current.provider
    return ProviderFacts(
        provider.name,
        provider.parent_uuid,
        provider.root_uuid,
        current.generation,
        provider.inventories,
        provider.traits,
        provider.aggregates,
    )
