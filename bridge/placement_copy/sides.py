"""The two databases, behind one interface. Either can be the source of a copy."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import Conflict, KilonovaError
from ...providers.provider import Inventory
from ...store import Store
from ...store.engine.database import Database, cause_of
from ...store.engine.dialects import MARIADB
from ...store.engine.sql import together
from ...store.placement.contents import Contents, Progress, read_contents, read_tables
from ...store.placement.replacing import replace_contents
from ...text import printable
from . import tables
from .reading import Rows, contents_of
from .writing import Rewrite


class Side(Protocol):
    """The source or the destination of a copy."""

    @property
    def name(self) -> str:
        """The name by which messages refer to this side."""

    async def read(self) -> Contents:
        """Read everything from one snapshot."""

    def as_stored(self, contents: Contents) -> Contents:
        """Return what would be read back, if these contents were written."""

    async def replace(self, before: Contents, after: Contents) -> None:
        """Write the differences in one transaction, unless the side no longer holds ``before``."""


@dataclass(frozen=True)
class OurSide:
    """kilonova's store, as one side of a copy."""

    store: Store
    progress: Progress
    name: str = "the store"

    async def read(self) -> Contents:
        with _refusals(self):
            return await self.store.database.snapshot(lambda c: read_contents(c, self.progress))

    def as_stored(self, contents: Contents) -> Contents:
        return contents

    async def replace(self, before: Contents, after: Contents) -> None:
        async def transaction(connection: AsyncConnection) -> None:
            feed, now = self.store.feed, self.store.clock()
            revision = await feed.lock(connection)
            if _is_to_do(self, await read_contents(connection, self.progress), before, after):
                entry = await replace_contents(connection, before, after, now, self.progress)
                if entry:
                    async with together(connection) as writes:
                        await feed.append(writes, revision + 1, entry)

        with _refusals(self):
            await self.store.database.write(transaction, limit=None)


@dataclass(frozen=True)
class StockSide:
    """A stock Placement's database, as one side of a copy."""

    database: Database
    progress: Progress
    name: str = "Placement"

    async def check(self) -> None:
        """Raise unless the database answers, and has a schema of Placement's that is known."""
        address = self.database.address
        if address.file and not address.file.is_file():  # SQLite would make an empty one
            raise KilonovaError(f"Placement's database, {address.shown}, does not exist.")
        with _refusals(self):
            await self.database.reach(keep_trying=False)
            await self.database.read(lambda c: tables.check_schema(c, address.shown))

    async def read(self) -> Contents:
        with _refusals(self):
            return contents_of(await self.database.snapshot(self._rows))

    def as_stored(self, contents: Contents) -> Contents:
        """Round the ratios as MariaDB and MySQL would, whose FLOAT gives back six digits."""
        if self.database.address.dialect is not MARIADB:
            return contents
        providers = {
            uuid: replace(one, inventories={n: _rounded(i) for n, i in one.inventories.items()})
            for uuid, one in contents.providers.items()
        }
        return replace(contents, providers=providers)

    async def replace(self, before: Contents, after: Contents) -> None:
        async def transaction(connection: AsyncConnection) -> None:
            # A claim or an edit raises a provider's generation, so this makes Placement wait.
            await connection.execute(sa.select(tables.providers.c.generation).with_for_update())
            if _is_to_do(self, contents_of(await self._rows(connection)), before, after):
                await Rewrite(connection, before, after).run(self.progress)

        with _refusals(self):
            await self.database.write(transaction, limit=None)

    async def _rows(self, connection: AsyncConnection) -> Rows:
        return await read_tables(connection, tables.ALL, "Reading Placement", self.progress)


def _rounded(inventory: Inventory) -> Inventory:
    ratio = float(f"{inventory.allocation_ratio:.6g}")
    same = ratio == inventory.allocation_ratio
    return inventory if same else replace(inventory, allocation_ratio=ratio)


def _is_to_do(side: Side, found: Contents, before: Contents, after: Contents) -> bool:
    """Return whether the write is still needed, or raise if something else wrote first.

    A transaction whose commit went unconfirmed is run again, and may find its work done.
    """
    if found == before:
        return True
    if found == after:
        return False
    raise Conflict(
        f"Something wrote to {side.name} after it was compared, so nothing was copied. "
        "Stop whatever writes to it, and run this again."
    )


@contextlib.contextmanager
def _refusals(side: Side) -> Iterator[None]:
    try:
        yield
    except sa.exc.DBAPIError as error:
        raise KilonovaError(
            printable(f"The database of {side.name} refused a statement: {cause_of(error)}.")
        ) from None
