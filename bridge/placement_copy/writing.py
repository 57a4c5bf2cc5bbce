"""Writing ``Contents`` into stock Placement's tables. Rows that are right stay as they are."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import astuple
from datetime import UTC, datetime
from typing import Any

import os_resource_classes
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import KilonovaError
from ...providers.names import canonical
from ...store.placement.contents import CUSTOM, Contents, Progress, batches, unequal
from ...text import quoted
from . import tables

_FIRST_CUSTOM_CLASS = 10_000  # a standard class's id is its place in os-resource-classes
_LONGEST_NAME = 200


class Rewrite:
    """The edits that turn a part of Placement from ``before`` into ``after``.

    ``spellings`` are the UUIDs of that part's consumers, as Placement has them.
    """

    def __init__(
        self,
        connection: AsyncConnection,
        before: Contents,
        after: Contents,
        spellings: Collection[str],
    ) -> None:
        self._spellings = spellings
        self._connection, self._before, self._after = connection, before, after
        self._now = datetime.now(UTC).replace(tzinfo=None, microsecond=0)
        self._ids: dict[sa.TableClause, dict[str, int]] = {}

    async def run(self, progress: Progress) -> None:
        """Write the names, then the providers and the consumers that refer to them."""
        await self._add_names()
        await self._replace_providers()
        await self._replace_parts()
        await self._replace_consumers(progress)
        for table, unwanted in (
            (tables.traits, self._before.traits - self._after.traits),
            (tables.classes, self._before.resource_classes - self._after.resource_classes),
        ):
            await self._delete(table.c.name, unwanted)

    async def _add_names(self) -> None:
        after = self._after
        providers, consumers = after.providers.values(), after.consumers.values()
        await self._add_classes(
            after.resource_classes.union(
                *(provider.inventories for provider in providers),
                *(held for consumer in consumers for held in consumer.allocations.values()),
            )
        )
        for table, names in (
            (tables.traits, after.traits.union(*(provider.traits for provider in providers))),
            (tables.aggregates, {uuid for provider in providers for uuid in provider.aggregates}),
            (tables.projects, {consumer.project_id for consumer in consumers}),
            (tables.users, {consumer.user_id for consumer in consumers}),
            (tables.consumer_types, {consumer.type for consumer in consumers if consumer.type}),
        ):
            new = names - (await self._number(table)).keys()
            await self._insert(table, [(name,) for name in sorted(new)], skip=1)
            await self._number(table)

    async def _add_classes(self, names: frozenset[str]) -> None:
        known = await self._number(tables.classes)
        last, rows = max(_FIRST_CUSTOM_CLASS - 1, *known.values(), 0), []
        for name in sorted(names - known.keys()):
            if name.startswith(CUSTOM):
                rows.append((last := last + 1, name))
            elif name in os_resource_classes.STANDARDS:
                rows.append((os_resource_classes.STANDARDS.index(name), name))
            else:
                raise KilonovaError(f"This Placement does not know the class {quoted(name)}.")
        await self._insert(tables.classes, rows)
        await self._number(tables.classes)

    async def _replace_providers(self) -> None:
        """Write the providers, so that after each row names are unique and parents exist."""
        before, after, table = self._before.providers, self._after.providers, tables.providers
        ids, changed = await self._number(table), unequal(before, after)
        kept = {uuid: after[uuid] for uuid in changed if uuid in after}
        for provider in kept.values():
            if len(provider.name) > _LONGEST_NAME:
                raise KilonovaError(
                    f"The provider {quoted(provider.name)} has a name of over {_LONGEST_NAME} "
                    "characters, which Placement cannot store."
                )
        for keys in batches([ids[uuid] for uuid in changed if uuid in before]):
            blank = dict.fromkeys(("name", "parent_provider_id", "root_provider_id"))
            await self._connection.execute(table.update().where(table.c.id.in_(keys)), blank)
        gone = [ids[uuid] for uuid in changed if uuid not in after]
        for part in (tables.inventories, tables.provider_traits, tables.memberships):
            await self._delete(part.c.resource_provider_id, gone)
        await self._delete(table.c.id, gone)

        await self._insert(table, [(uuid,) for uuid in changed if uuid not in before], skip=1)
        ids, dated = await self._number(table), tables.dated(table)
        rows = [
            {
                "key": ids[uuid],
                "name": provider.name,
                "generation": provider.generation,
                "parent_provider_id": ids[provider.parent_uuid] if provider.parent_uuid else None,
                "root_provider_id": ids[provider.root_uuid],
                "updated_at": self._now,
            }
            for uuid, provider in kept.items()
        ]
        for some in batches(rows):
            update = dated.update().where(dated.c.id == sa.bindparam("key"))
            await self._connection.execute(update, some)

    async def _replace_parts(self) -> None:
        before, ids = self._before.providers, self._ids[tables.providers]
        for part, table, names in (
            ("inventories", tables.inventories, tables.classes),
            ("traits", tables.provider_traits, tables.traits),
            ("aggregates", tables.memberships, tables.aggregates),
        ):
            changed = {
                ids[uuid]: getattr(provider, part)
                for uuid, provider in self._after.providers.items()
                if uuid not in before or getattr(before[uuid], part) != getattr(provider, part)
            }
            rows = [
                (
                    key,
                    self._ids[names][name],
                    *(astuple(has[name]) if part == "inventories" else ()),
                )
                for key, has in changed.items()
                for name in has
            ]
            await self._delete(table.c.resource_provider_id, changed)
            await self._insert(table, rows)

    async def _replace_consumers(self, progress: Progress) -> None:
        after, changed = (
            self._after.consumers,
            unequal(self._before.consumers, self._after.consumers),
        )
        providers, classes = self._ids[tables.providers], self._ids[tables.classes]
        projects, users = self._ids[tables.projects], self._ids[tables.users]
        types: Mapping[str | None, int | None] = {None: None} | self._ids[tables.consumer_types]

        # This takes in a leftover consumer that holds nothing, and other spellings of a UUID.
        wanted = set(changed)
        outdated = [uuid for uuid in self._spellings if canonical(uuid) in wanted]
        await self._delete(tables.allocations.c.consumer_id, outdated)
        await self._delete(tables.consumers.c.uuid, outdated)
        with progress("Writing consumers", len(changed)) as advance:
            for uuids in batches(changed):
                new = {uuid: after[uuid] for uuid in uuids if uuid in after}
                consumers = [
                    (uuid, projects[c.project_id], users[c.user_id], types[c.type], c.generation)
                    for uuid, c in new.items()
                ]
                allocations = [
                    (uuid, providers[provider], classes[name], amount)
                    for uuid, consumer in new.items()
                    for provider, resources in consumer.allocations.items()
                    for name, amount in resources.items()
                ]
                await self._insert(tables.consumers, consumers)
                await self._insert(tables.allocations, allocations)
                advance(len(uuids))

    async def _number(self, table: sa.TableClause) -> dict[str, int]:
        """Read, and keep, the id of each name or UUID in a table."""
        key, name, *_ = table.columns
        rows = await self._connection.execute(sa.select(key, name))
        spelled = canonical if name.name == "uuid" else str
        self._ids[table] = {spelled(text): number for number, text in rows if text}
        return self._ids[table]

    async def _insert(
        self, table: sa.TableClause, rows: Sequence[Iterable[Any]], skip: int = 0
    ) -> None:
        """Insert rows. Each gives the columns in order from ``skip`` on, and may stop short."""
        names = ["created_at", *table.columns.keys()[skip:]]
        for some in batches(rows):
            values = [dict(zip(names, (self._now, *row), strict=False)) for row in some]
            await self._connection.execute(tables.dated(table).insert(), values)

    async def _delete(self, column: sa.ColumnClause[Any], values: Collection[Any]) -> None:
        assert isinstance(column.table, sa.TableClause)
        for some in batches(list(values)):
            await self._connection.execute(sa.delete(column.table).where(column.in_(some)))
