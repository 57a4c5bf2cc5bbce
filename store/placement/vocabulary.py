"""The traits and resource classes that exist: standard, created through the API, or in use.

Agents and fleet files use custom names without creating them. As use alone makes a name exist,
deleting one cannot race with a provider that starts to use it, and needs no lock on providers.
"""

import enum
from collections.abc import Collection, Iterable

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...providers.index.index import Index
from ...providers.names import standard_classes, standard_traits
from ..feed import Follower
from ..schema import custom_names
from ..store import Store


class NameKind(enum.StrEnum):
    """The two kinds of name that can be custom."""

    TRAIT = "trait"
    RESOURCE_CLASS = "resource_class"


class Vocabulary:
    """The names of every trait, or of every resource class."""

    def __init__(self, kind: NameKind, store: Store, follower: Follower) -> None:
        self.standard = standard_traits() if kind is NameKind.TRAIT else standard_classes()
        self._kind = kind
        self._store = store
        self._follower = follower
        self._rows = custom_names.c.kind == kind.value

    async def everything(self) -> set[str]:
        """Return the names that are standard, created or in use."""
        created = await self._store.database.read(self._created)
        return created | self.standard | await self.in_use()

    async def in_use(self) -> frozenset[str]:
        """Return the names that some provider has."""
        index = await self._follower.current()
        if self._kind not in index.memo:
            index.memo[self._kind] = frozenset().union(*self._names_of_providers(index))
        names: frozenset[str] = index.memo[self._kind]
        return names

    async def unknown(self, names: Iterable[str]) -> list[str]:
        """Return those of the names that do not exist. The database is read only if needed."""
        missing = set(names) - self.standard
        if missing:
            missing -= await self.in_use()
        if missing:
            missing -= await self._store.database.read(self._created)
        return sorted(missing)

    async def create(self, name: str, *, instead_of: str | None = None) -> bool:
        """Store a name, perhaps in another's place. Return whether it is new."""
        used = name in await self.in_use()

        async def write(connection: AsyncConnection) -> bool:
            same = custom_names.select().where(self._rows, custom_names.c.name == name)
            if (await connection.execute(same)).first():
                return False
            await connection.execute(custom_names.insert(), {"kind": self._kind, "name": name})
            if instead_of and not used:
                await self._delete(connection, instead_of)
            return not used

        return await self._store.write_sql(write)

    async def delete(self, name: str) -> None:
        await self._store.write_sql(lambda connection: self._delete(connection, name))

    async def _delete(self, connection: AsyncConnection, name: str) -> None:
        await connection.execute(
            custom_names.delete().where(self._rows, custom_names.c.name == name)
        )

    async def _created(self, connection: AsyncConnection) -> set[str]:
        return set(await connection.scalars(sa.select(custom_names.c.name).where(self._rows)))

    def _names_of_providers(self, index: Index) -> Iterable[Collection[str]]:
        providers = index.forest.providers.values()
        if self._kind is NameKind.TRAIT:
            return {provider.traits for provider in providers}
        return (provider.inventories for provider in providers)
