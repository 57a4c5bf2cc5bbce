"""Turning stock Placement's rows into ``Contents``. An inconsistent row stops the copy."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import sqlalchemy as sa

from ...objects.errors import KilonovaError
from ...providers.names import canonical
from ...providers.provider import Inventory
from ...store.placement.contents import CUSTOM, ConsumerFacts, Contents, ProviderFacts
from ...text import printable
from . import tables

Rows: TypeAlias = Mapping[sa.TableClause, Sequence[Any]]


class DamagedDatabase(KilonovaError):
    """A row of Placement's is invalid, or contradicts another."""

    def __init__(self, problem: str) -> None:
        super().__init__(
            printable(f"Placement's database cannot be copied: {problem}. Mend that row first.")
        )


class _Names(dict[int, str]):
    """The names in one table, by their numbers. Few of Placement's references are constrained."""

    def __init__(self, rows: Rows, table: sa.TableClause) -> None:
        super().__init__(row[:2] for row in rows[table])
        self._table = table.name
        if table in (tables.providers, tables.aggregates):
            self.update({key: canonical(uuid) for key, uuid in self.items() if uuid})

    def __missing__(self, key: int) -> str:
        raise DamagedDatabase(
            f"a row refers to the id {key} in {self._table}, which does not exist"
        )


def contents_of(rows: Rows) -> Contents:
    """Return the contents that the rows of Placement's tables stand for."""

    def custom(table: sa.TableClause) -> frozenset[str]:
        return frozenset(name for _, name in rows[table] if name.startswith(CUSTOM))

    uuids = _Names(rows, tables.providers)
    return Contents(
        _providers(rows, uuids),
        _consumers(rows, uuids),
        custom(tables.traits),
        custom(tables.classes),
    )


def _providers(rows: Rows, uuids: _Names) -> dict[str, ProviderFacts]:
    inventories = _inventories(rows, uuids)
    traits = _sets(rows[tables.provider_traits], _Names(rows, tables.traits))
    aggregates = _sets(rows[tables.memberships], _Names(rows, tables.aggregates))
    parents = {row.id: row.parent_provider_id for row in rows[tables.providers]}
    found: dict[str, ProviderFacts] = {}
    for key, _, name, generation, parent, _ in rows[tables.providers]:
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
            frozenset(traits[key]),
            frozenset(aggregates[key]),
        )
    return found


def _root(key: int, parents: Mapping[int, int | None], uuids: _Names) -> str:
    seen = {key}
    while (parent := parents.get(key)) is not None:
        if parent in seen:
            raise DamagedDatabase(f"the provider {uuids[parent]} is its own ancestor")
        seen.add(key := parent)
    return uuids[key]


def _inventories(rows: Rows, uuids: _Names) -> defaultdict[int, dict[str, Inventory]]:
    classes, shared = _Names(rows, tables.classes), functools.cache(Inventory)
    found: defaultdict[int, dict[str, Inventory]] = defaultdict(dict)
    for provider, kind, *figures in rows[tables.inventories]:
        try:
            found[provider][classes[kind]] = shared(*figures)
        except ValueError as error:
            raise DamagedDatabase(f"in the {classes[kind]} of {uuids[provider]}, {error}") from None
    return found


def _sets(pairs: Sequence[Any], names: _Names) -> defaultdict[int, set[str]]:
    found: defaultdict[int, set[str]] = defaultdict(set)
    for provider, key in pairs:
        found[provider].add(names[key])
    return found


def _consumers(rows: Rows, uuids: _Names) -> dict[str, ConsumerFacts]:
    """Return the consumers. One that holds nothing is left out, as Placement's API leaves it."""
    classes, projects, users, types = (
        _Names(rows, table)
        for table in (tables.classes, tables.projects, tables.users, tables.consumer_types)
    )
    held: dict[str, dict[str, dict[str, int]]] = {}
    for uuid, provider, kind, amount in rows[tables.allocations]:
        resources, name = held.setdefault(uuid, {}).setdefault(uuids[provider], {}), classes[kind]
        if amount < 1 or name in resources:
            raise DamagedDatabase(
                f"the {name} of the consumer {uuid} is below 1, or is there twice"
            )
        resources[name] = amount
    found: dict[str, ConsumerFacts] = {}
    for uuid, project, user, kind, generation in rows[tables.consumers]:
        if allocations := held.pop(uuid, None):
            if (key := canonical(uuid)) in found:
                raise DamagedDatabase(f"two consumers have the UUID {key}")
            its_type = None if kind is None else types[kind]
            found[key] = ConsumerFacts(
                projects[project], users[user], its_type, generation, allocations
            )
    if held:
        raise DamagedDatabase(f"{min(held)} has allocations, and no row in consumers")
    return found
