"""The two databases, behind one interface. Either can be the source of a copy."""

import abc
import contextlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import Conflict, KilonovaError
from ...providers.provider import Inventory
from ...store import Store
from ...store.engine.database import Database, Work, cause_of
from ...store.engine.sql import together
from ...store.placement import contents
from ...store.placement.contents import ConsumerFacts, Contents, Progress, batches
from ...store.placement.digests import ConsumerRows
from ...store.placement.replacing import replace_contents
from ...text import printable
from . import reading, tables
from .differences import Difference, differences
from .writing import Rewrite

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Edits:
    """The part of a side that is to change: as it was found, and as it is to be."""

    before: Contents
    after: Contents
    totals: tuple[int, ...]  # the side's ``read_totals`` when it was found so
    spellings: Collection[str] = ()  # of the consumers' UUIDs, as the side has them


class Side(abc.ABC):
    """The source or the destination of a copy."""

    name: str  # by which messages refer to it

    def __init__(self, database: Database, progress: Progress) -> None:
        self.database, self.progress = database, progress
        self._begun: Edits | None = None

    async def snapshot(self, work: Work[T]) -> T:
        """Run reads that all see the same moment."""
        with self._refusals():
            return await self.database.snapshot(work)

    @staticmethod
    @abc.abstractmethod
    def consumer_rows() -> ConsumerRows:
        """Return the queries from which the consumers' checksums are made."""

    @staticmethod
    @abc.abstractmethod
    async def read_totals(connection: AsyncConnection) -> tuple[int, ...]:
        """Return the number of consumers, and then other figures that show any write."""

    @staticmethod
    @abc.abstractmethod
    async def read_providers(
        connection: AsyncConnection, uuids: Collection[str] | None
    ) -> Contents:
        """Read some providers or, with None, all of them, and the custom names."""

    @staticmethod
    @abc.abstractmethod
    async def read_consumers(
        connection: AsyncConnection, uuids: Collection[str]
    ) -> dict[str, ConsumerFacts]:
        """Read those of a batch of consumers that hold anything."""

    @abc.abstractmethod
    async def replace(self, edits: Edits) -> None:
        """Make the edits in one transaction, unless something else has written meanwhile."""

    def as_stored(self, written: Contents) -> Contents:
        """Return what would be read back, if these contents were written."""
        return written

    async def read_many(
        self, connection: AsyncConnection, uuids: Sequence[str]
    ) -> dict[str, ConsumerFacts]:
        """Read any number of consumers, with few of their rows in memory at a time."""
        found: dict[str, ConsumerFacts] = {}
        with self.progress(f"Reading {self.name}", len(uuids)) as advance:
            for some in batches(uuids):
                found |= await self.read_consumers(connection, some)
                advance(len(some))
        return found

    async def read_part(
        self, connection: AsyncConnection, providers: Collection[str], consumers: Sequence[str]
    ) -> Contents:
        """Read some providers and some consumers, with the custom names."""
        found = await self.read_providers(connection, providers)
        return replace(found, consumers=await self.read_many(connection, consumers))

    async def undone(self, connection: AsyncConnection, edits: Edits) -> list[Difference]:
        """Read the edited part, and return how it differs from what it is to be."""
        before, after = edits.before, edits.after
        found = await self.read_providers(connection, {*before.providers, *after.providers})
        faults = differences(found, replace(after, consumers={}))
        uuids = sorted({*before.consumers, *after.consumers})
        with self.progress("Verifying consumers", len(uuids)) as advance:
            for some in batches(uuids):
                wanted = {uuid: after.consumers[uuid] for uuid in some if uuid in after.consumers}
                stored = await self.read_consumers(connection, some)
                faults += differences(Contents(consumers=stored), Contents(consumers=wanted))
                advance(len(some))
        return faults

    async def _is_to_do(self, connection: AsyncConnection, edits: Edits) -> bool:
        """Return whether the write is still needed, or raise if something else wrote first.

        A transaction whose commit went unconfirmed is run again, and may find its work done.
        """
        if await self.read_totals(connection) == edits.totals:
            self._begun = edits
            return True
        if not await self.undone(connection, edits):
            return False
        outcome = (
            "and the connection was lost, so the copy may or may not be stored"
            if self._begun is edits
            else "so nothing was copied"
        )
        raise Conflict(
            f"Something wrote to {self.name} after it was compared, {outcome}. "
            "Stop whatever writes to it, and run this again."
        )

    @contextlib.contextmanager
    def _refusals(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            raise KilonovaError(
                printable(f"The database of {self.name} refused a statement: {cause_of(error)}.")
            ) from None


class OurSide(Side):
    """kilonova's store, as one side of a copy."""

    name = "the store"
    consumer_rows = staticmethod(contents.consumer_rows)
    read_totals = staticmethod(contents.read_totals)
    read_providers = staticmethod(contents.read_providers)
    read_consumers = staticmethod(contents.read_consumers)

    def __init__(self, store: Store, progress: Progress) -> None:
        super().__init__(store.database, progress)
        self.store = store

    async def replace(self, edits: Edits) -> None:
        async def transaction(connection: AsyncConnection) -> None:
            revision = await self.store.feed.lock(connection)
            if await self._is_to_do(connection, edits):
                await self.write(connection, revision, edits.before, edits.after)

        with self._refusals():
            await self.database.write(transaction, limit=None)

    async def write(
        self, connection: AsyncConnection, revision: int, before: Contents, after: Contents
    ) -> None:
        """Write a part and its entry in the feed, in a transaction that has locked the revision."""
        now = self.store.clock()
        if entry := await replace_contents(connection, before, after, now, self.progress):
            async with together(connection) as writes:
                self.store.feed.append(writes, revision + 1, entry)


class StockSide(Side):
    """A stock Placement's database, as one side of a copy."""

    name = "Placement"
    consumer_rows = staticmethod(tables.consumer_rows)
    read_totals = staticmethod(reading.read_totals)
    read_providers = staticmethod(reading.read_providers)
    read_consumers = staticmethod(reading.read_consumers)

    async def check(self) -> None:
        """Raise unless the database answers, and has a schema of Placement's that is known."""
        address = self.database.address
        if address.file and not address.file.is_file():  # SQLite would make an empty one
            raise KilonovaError(f"Placement's database, {address.shown}, does not exist.")
        with self._refusals():
            await self.database.reach(keep_trying=False)
            await self.database.read(lambda c: tables.check_schema(c, address.shown))

    def as_stored(self, written: Contents) -> Contents:
        """Round the ratios as MariaDB and MySQL would, whose FLOAT gives back six digits."""
        if self.database.address.url.get_backend_name() != "mysql":
            return written
        providers = {
            uuid: replace(one, inventories={n: _rounded(i) for n, i in one.inventories.items()})
            for uuid, one in written.providers.items()
        }
        return replace(written, providers=providers)

    async def replace(self, edits: Edits) -> None:
        async def transaction(connection: AsyncConnection) -> None:
            # A claim or an edit raises a provider's generation, so this makes Placement wait.
            await connection.execute(sa.select(tables.providers.c.generation).with_for_update())
            if await self._is_to_do(connection, edits):
                rewrite = Rewrite(connection, edits.before, edits.after, edits.spellings)
                await rewrite.run(self.progress)

        with self._refusals():
            await self.database.write(transaction, limit=None)


def _rounded(inventory: Inventory) -> Inventory:
    ratio = float(f"{inventory.allocation_ratio:.6g}")
    same = ratio == inventory.allocation_ratio
    return inventory if same else replace(inventory, allocation_ratio=ratio)
