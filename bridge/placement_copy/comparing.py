"""Finding what differs between two sides, while reading little else.

Providers are few, and are read whole. Consumers are compared by checksums that the databases work
out: first of all whose UUIDs start alike, and then of each consumer where those differ.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import KilonovaError
from ...store.engine.database import Work
from ...store.placement import digests
from ...store.placement.contents import Contents, unequal
from .sides import Edits, Side

T = TypeVar("T")
_IDLE_SECONDS = 2


@dataclass(frozen=True, slots=True)
class Comparison:
    """What would make a destination equal to its source."""

    edits: Edits
    counts: Mapping[str, int]  # of each kind of item in the source
    source_totals: tuple[int, ...]

    def refuse_to_empty(self, source: Side, destination: Side) -> None:
        """Raise if the source is empty and the destination is not."""
        if self.edits.before.providers and not self.counts["providers"]:
            raise KilonovaError(
                f"There are no providers in {source.name}, so the copy would empty "
                f"{destination.name}. Check the direction of the copy, and the two databases."
            )


@dataclass(frozen=True, slots=True)
class _Summary:
    totals: tuple[int, ...]
    providers: Contents
    checksums: Mapping[str, int]  # of the consumers, by the start of their UUIDs


async def compare(
    source: Side, destination: Side, with_source: Work[None] | None = None
) -> Comparison:
    """Compare one snapshot of the source, which may be in use, with the destination.

    ``with_source`` is further reading to do in that snapshot.
    """

    async def summarise_destination(connection: AsyncConnection) -> _Summary:
        # The source has its checksums made first, so each side's wait overlaps the other's work.
        totals = await destination.read_totals(connection)
        providers = await destination.read_providers(connection, None)
        checksums = await digests.by_prefix(connection, destination.consumer_rows())
        return _Summary(totals, providers, checksums)

    async def read_source(connection: AsyncConnection) -> tuple[_Summary, Contents, int, list[str]]:
        checksums = await digests.by_prefix(connection, source.consumer_rows())
        totals = await source.read_totals(connection)
        summary = _Summary(totals, await source.read_providers(connection, None), checksums)
        other = (await _waiting(connection, summarising)).checksums
        prefixes = unequal(checksums, other)
        async with _started(
            destination.snapshot(
                lambda c: digests.by_consumer(
                    c, destination.consumer_rows(), other.keys() & prefixes
                )
            )
        ) as summing:
            own = checksums.keys() & prefixes
            ours = await digests.by_consumer(connection, source.consumer_rows(), own)
            theirs = await _waiting(connection, summing)
        differing = unequal(ours, theirs)
        wanted = [uuid for uuid in differing if uuid in ours]
        consumers = await source.read_many(connection, wanted)
        if with_source:
            await with_source(connection)
        part = replace(summary.providers, consumers=consumers)
        return summary, part, len(wanted) - len(consumers), [u for u in differing if u in theirs]

    async with _started(destination.snapshot(summarise_destination)) as summarising:
        summary, part, holding_nothing, spellings = await source.snapshot(read_source)

    found, after = summarising.result(), destination.as_stored(part)
    stored = await destination.snapshot(lambda c: destination.read_many(c, spellings))
    before = replace(found.providers, consumers=stored)
    counts = {
        "providers": len(part.providers),
        "consumers": summary.totals[0] - holding_nothing,
        "traits": len(part.traits),
        "resource_classes": len(part.resource_classes),
    }
    edits = Edits(before.apart_from(after), after.apart_from(before), found.totals, spellings)
    return Comparison(edits, counts, summary.totals)


@contextlib.asynccontextmanager
async def _started(work: Coroutine[None, None, T]) -> AsyncIterator[asyncio.Task[T]]:
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def _waiting(connection: AsyncConnection, task: asyncio.Task[T]) -> T:
    """Wait for the other side. A database would end a transaction that stays idle."""
    while not (await asyncio.wait([task], timeout=_IDLE_SECONDS))[0]:
        await connection.exec_driver_sql("SELECT 1")
    return task.result()
