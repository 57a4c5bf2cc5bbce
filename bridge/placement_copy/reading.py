"""Turning stock Placement's rows into ``Contents``. An inconsistent row stops the copy."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import KilonovaError
from ...providers.names import canonical
from ...providers.provider import Inventory
from ...store.placement.contents import (
    CUSTOM,
    ConsumerFacts,
    Contents,
    ProviderFacts,
    batches,
    shared,
)
from ...text import printable
from . import tables


class DamagedDatabase(KilonovaError):
    """A row of Placement's is invalid, or contradicts another."""

    def __init__(self, problem: str) -> None:
        super().__init__(
            printable(f"Placement's database cannot be copied: {problem}. Mend that row first.")
        )


_canonical = functools.lru_cache(maxsize=2**16)(canonical)  # of providers, which are met often


class _Names(dict[int, str]):
    """The names in one table, by their numbers. Few of Placement's references are constrained."""

    def __init__(self, rows: Iterable[Any], table: sa.TableClause) -> None:
        super().__init__(row[:2] for row in rows)
        self._table = table.name
        if table in (tables.providers, tables.aggregates):
            self.update({key: _canonical(uuid) for key, uuid in self.items() if uuid})

    def __missing__(self, key: int) -> str:
        raise DamagedDatabase(
            f"a row refers to the id {key} in {self._table}, which does not exist"
        )


async def read_totals(connection: AsyncConnection) -> tuple[int, ...]:
    """Return the number of consumers, and then other figures of which a write changes one."""
    figures = sa.select(sa.func.count(), sa.func.sum(tables.consumers.c.generation))
    providers = await connection.execute(tables.providers.select())
    return *(await connection.execute(figures)).one(), sum(hash(tuple(row)) for row in providers)


async def read_providers(connection: AsyncConnection, uuids: Collection[str] | None) -> Contents:
    """Read some providers or, with None, all of them, and the custom names."""
    table = tables.providers
    rows = await _rows(connection, table.select(), table.c.uuid, uuids)
    parents = {row[0]: row[4] for row in rows}
    ids, known = None if uuids is None else list(parents), list(rows)
    while wanted := {parent for parent in parents.values() if parent} - parents.keys():
        ancestors = await _rows(connection, table.select(), table.c.id, wanted)
        parents |= dict.fromkeys(wanted) | {row[0]: row[4] for row in ancestors}
        known += ancestors

    async def sets(pairs: sa.TableClause, names: _Names) -> defaultdict[int, frozenset[str]]:
        """Read each provider's set as one row, as most have the same dozens of traits."""
        provider, member = pairs.columns
        listed = sa.select(provider, sa.func.aggregate_strings(sa.cast(member, sa.Text), ","))
        named = functools.cache(lambda text: frozenset(names[int(n)] for n in text.split(",")))
        found = await _rows(connection, listed.group_by(provider), provider, ids)
        return defaultdict(frozenset, {key: named(text) for key, text in found})

    if connection.dialect.name == "mysql":  # MySQL would cut the list at 1,024 bytes
        await connection.exec_driver_sql("SET SESSION group_concat_max_len = 1048576")
    classes, traits, aggregates = [
        await _names(connection, each)
        for each in (tables.classes, tables.traits, tables.aggregates)
    ]
    uuid_of, stock = _Names(known, table), tables.inventories
    inventories = await _rows(connection, stock.select(), stock.c.resource_provider_id, ids)
    providers = _providers(
        rows,
        uuid_of,
        parents,
        _inventories(inventories, uuid_of, classes),
        await sets(tables.provider_traits, traits),
        await sets(tables.memberships, aggregates),
    )
    return Contents(providers, {}, _custom(traits), _custom(classes))


async def read_consumers(
    connection: AsyncConnection, uuids: Collection[str]
) -> dict[str, ConsumerFacts]:
    """Read some consumers. One that holds nothing is left out, as Placement's API leaves it."""
    allocations, consumers = [
        await _rows(connection, table.select(), table.columns[0], uuids)
        for table in (tables.allocations, tables.consumers)
    ]
    providers, classes, projects, users, types = [
        await _names(connection, table, {row[column] for row in rows} - {None})
        for table, rows, column in (
            (tables.providers, allocations, 1),
            (tables.classes, allocations, 2),
            (tables.projects, consumers, 1),
            (tables.users, consumers, 2),
            (tables.consumer_types, consumers, 3),
        )
    ]
    held: dict[str, dict[str, dict[str, int]]] = {}
    for uuid, provider, kind, amount in allocations:
        resources = held.setdefault(uuid, {}).setdefault(providers[provider], {})
        if amount < 1 or (name := classes[kind]) in resources:
            raise DamagedDatabase(
                f"the {classes[kind]} of the consumer {uuid} is below 1, or is there twice"
            )
        resources[name] = amount
    found: dict[str, ConsumerFacts] = {}
    for uuid, project, user, kind, generation in consumers:
        if its_own := held.pop(uuid, None):
            if (key := canonical(uuid)) in found:
                raise DamagedDatabase(f"two consumers have the UUID {key}")
            its_type = None if kind is None else types[kind]
            found[key] = ConsumerFacts(
                projects[project], users[user], its_type, generation, shared(its_own)
            )
    if held:
        raise DamagedDatabase(f"{min(held)} has allocations, and no row in consumers")
    return found


async def _rows(
    connection: AsyncConnection,
    query: sa.Select[*tuple[Any, ...]],
    column: sa.ColumnClause[Any],
    values: Collection[Any] | None,
) -> Sequence[Any]:
    """Return a query's rows in which a column has one of the values or, with None, all rows."""
    if values is None:
        return (await connection.execute(query)).all()
    rows: list[Any] = []
    for some in batches(list(values)):
        rows += (await connection.execute(query.where(column.in_(some)))).all()
    return rows


async def _names(
    connection: AsyncConnection, table: sa.TableClause, ids: Collection[int] | None = None
) -> _Names:
    key, name, *_ = table.columns
    return _Names(await _rows(connection, sa.select(key, name), key, ids), table)


def _custom(names: _Names) -> frozenset[str]:
    return frozenset(name for name in names.values() if name.startswith(CUSTOM))


def _providers(
    rows: Sequence[Any],
    uuids: _Names,
    parents: Mapping[int, int | None],
    inventories: Mapping[int, dict[str, Inventory]],
    traits: Mapping[int, frozenset[str]],
    aggregates: Mapping[int, frozenset[str]],
) -> dict[str, ProviderFacts]:
    found: dict[str, ProviderFacts] = {}
    for key, _, name, generation, parent, _ in rows:
        if uuids[key] in found:
            raise DamagedDatabase(f"two providers have the UUID {uuids[key]}")
        if not name:
            raise DamagedDatabase(f"the provider {uuids[key]} has no name")
        found[uuids[key]] = ProviderFacts(
            name,
            None if parent is None else uuids[parent],
            _root(key, parents, uuids),
            generation or 0,
            inventories[key],
            traits[key],
            aggregates[key],
        )
    return found


def _root(key: int, parents: Mapping[int, int | None], uuids: _Names) -> str:
    seen = {key}
    while (parent := parents.get(key)) is not None:
        if parent in seen:
            raise DamagedDatabase(f"the provider {uuids[parent]} is its own ancestor")
        seen.add(key := parent)
    return uuids[key]


def _inventories(
    rows: Sequence[Any], uuids: _Names, classes: _Names
) -> defaultdict[int, dict[str, Inventory]]:
    inventory = functools.cache(Inventory)
    found: defaultdict[int, dict[str, Inventory]] = defaultdict(dict)
    for provider, kind, *figures in rows:
        try:
            found[provider][classes[kind]] = inventory(*figures)
        except ValueError as error:
            raise DamagedDatabase(f"in the {classes[kind]} of {uuids[provider]}, {error}") from None
    return found
