"""One copy, in either direction: compare, write, and verify."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .comparing import compare
from .differences import Difference, DifferenceKind, differences
from .sides import Side


class Outcome(enum.StrEnum):
    """How a copy ended."""

    EQUAL = "equal"
    COPIED = "copied"
    DIFFERENT = "different"  # in a dry run
    REFUSED = "refused"
    SOURCE_CHANGED = "source_changed"
    UNVERIFIED = "unverified"


@dataclass(frozen=True, slots=True)
class Report:
    """The outcome of a copy, with what it counted and the differences that it found."""

    outcome: Outcome
    counts: Mapping[str, int]  # of the source's providers, consumers, traits and resource classes
    # What was done. After any other outcome than "copied", what is still to be done.
    differences: Sequence[Difference]


async def copy(source: Side, destination: Side, *, overwrite: bool, dry_run: bool) -> Report:
    """Make the destination equal to the source, and read back what was written.

    Without ``overwrite``, a copy that would change or remove anything is refused.
    """
    compared = await compare(source, destination)
    edits, counts = compared.edits, compared.counts
    found = differences(edits.before, edits.after)
    if dry_run:
        return Report(Outcome.DIFFERENT if found else Outcome.EQUAL, counts, found)
    compared.refuse_to_empty(source, destination)
    if not overwrite and (losses := [one for one in found if one.change is not DifferenceKind.ADD]):
        return Report(Outcome.REFUSED, counts, losses)

    if found:
        await destination.replace(edits)
        if faults := await destination.snapshot(lambda c: destination.undone(c, edits)):
            return Report(Outcome.UNVERIFIED, counts, faults)
    if await source.snapshot(source.read_totals) != compared.source_totals:
        since = (await compare(source, destination)).edits
        if changed := differences(since.before, since.after):
            return Report(Outcome.SOURCE_CHANGED, counts, changed)
    return Report(Outcome.COPIED if found else Outcome.EQUAL, counts, found)
