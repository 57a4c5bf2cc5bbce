"""All that a Placement holds, as its API shows it, whichever database it is in."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...providers.provider import Allocations, Inventory, Provider, Usage
from .. import schema
from ..records import Consumer
from .generations import ProviderWithUsage, consumer_generation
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
    """Every provider and consumer of a Placement, by UUID, and its custom names."""

    providers: Mapping[str, ProviderFacts]
    consumers: Mapping[str, ConsumerFacts]
    traits: frozenset[str]  # the custom ones
    resource_classes: frozenset[str]  # likewise


def unequal(one: Mapping[str, T], other: Mapping[str, T]) -> list[str]:
    """Return the keys that only one has, or whose values differ."""
    return sorted(key for key in one.keys() | other.keys() if one.get(key) != other.get(key))


def batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """Split items into batches. Short statements keep a long transaction from looking idle."""
    return (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))


async def read_tables(
    connection: AsyncConnection, tables: Sequence[sa.TableClause], title: str, progress: Progress
) -> dict[sa.TableClause, Sequence[Any]]:
    """Return every row of some tables, showing progress under a title."""
    counts = (sa.select(sa.func.count()).select_from(table) for table in tables)
    total = sum([(await connection.execute(count)).scalar_one() for count in counts])
    rows: dict[sa.TableClause, Sequence[Any]] = {}
    with progress(title, total) as advance:
        for table in tables:
            rows[table] = (await connection.execute(table.select())).all()
            advance(len(rows[table]))
    return rows


async def read_contents(connection: AsyncConnection, progress: Progress) -> Contents:
    """Read the store, inside a snapshot or with the revision row locked."""
    tables = (
        schema.custom_names,
        schema.providers,
        schema.usages,
        schema.consumers,
        schema.allocations,
    )
    rows = await read_tables(connection, tables, "Reading the store", progress)

    usages = {row.provider_uuid: Usage(*row) for row in rows[schema.usages]}
    providers = {
        row.uuid: _provider(
            ProviderWithUsage(Provider(*row), usages.get(row.uuid) or Usage(row.uuid))
        )
        for row in rows[schema.providers]
    }
    held: dict[str, dict[str, dict[str, int]]] = {}
    for uuid, provider_uuid, name, amount in rows[schema.allocations]:
        held.setdefault(uuid, {}).setdefault(provider_uuid, {})[name] = amount
    consumers = {
        one.uuid: ConsumerFacts(
            one.project_id, one.user_id, one.type, consumer_generation(one), held[one.uuid]
        )
        for one in (Consumer(*row) for row in rows[schema.consumers])
        if one.uuid in held
    }

    def custom(kind: NameKind, used: set[str]) -> frozenset[str]:
        created = {row.name for row in rows[schema.custom_names] if row.kind == kind}
        return frozenset(name for name in created | used if name.startswith(CUSTOM))

    return Contents(
        providers,
        consumers,
        custom(NameKind.TRAIT, {name for one in providers.values() for name in one.traits}),
        custom(
            NameKind.RESOURCE_CLASS, {name for p in providers.values() for name in p.inventories}
        ),
    )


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
