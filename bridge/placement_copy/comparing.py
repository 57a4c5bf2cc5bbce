"""Finding what differs between two sides, while reading little else.

Providers are few, and are read whole. Consumers are compared by checksums that the databases work
out: first of all whose UUIDs start alike, and then of each consumer where those differ.
"""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, replace

from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.errors import KilonovaError
from ...store.engine.database import Work
from ...store.placement import digests
from ...store.placement.contents import Contents, unequal
from .sides import Edits, Side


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
        other = (await summarising).checksums
        prefixes = unequal(checksums, other)
        theirs = await destination.snapshot(
            lambda c: digests.by_consumer(c, destination.consumer_rows(), other.keys() & prefixes)
        )
        ours = await digests.by_consumer(
            connection, source.consumer_rows(), checksums.keys() & prefixes
        )
        differing = unequal(ours, theirs)
        wanted = [uuid for uuid in differing if uuid in ours]
        consumers = await source.read_many(connection, wanted)
        if with_source:
            await with_source(connection)
        part = replace(summary.providers, consumers=consumers)
        return summary, part, len(wanted) - len(consumers), [u for u in differing if u in theirs]

    summarising = asyncio.create_task(destination.snapshot(summarise_destination))
    try:
        summary, part, holding_nothing, spellings = await source.snapshot(read_source)
    finally:
        summarising.cancel()
        await asyncio.gather(summarising, return_exceptions=True)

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
