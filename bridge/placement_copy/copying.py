"""One copy, in either direction: compare, write, and verify."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from ...objects.errors import KilonovaError
from ...store.placement.contents import Contents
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
    """The outcome of a copy, with what it read and the differences that it found."""

    outcome: Outcome
    source: Contents
    # What was done. After any other outcome than "copied", what is still to be done.
    differences: Sequence[Difference]


async def copy(source: Side, destination: Side, *, overwrite: bool, dry_run: bool) -> Report:
    """Make the destination equal to the source, then read both again to verify that.

    Without ``overwrite``, a copy that would change or remove anything is refused.
    """
    original = await source.read()
    before, wanted = await destination.read(), destination.as_stored(original)
    found = differences(before, wanted)
    if dry_run:
        return Report(Outcome.DIFFERENT if found else Outcome.EQUAL, original, found)
    if before.providers and not wanted.providers:
        raise KilonovaError(
            f"There are no providers in {source.name}, so the copy would empty {destination.name}. "
            "Check the direction of the copy, and the two databases."
        )
    if not overwrite and (losses := [one for one in found if one.change is not DifferenceKind.ADD]):
        return Report(Outcome.REFUSED, original, losses)

    if found:
        await destination.replace(before, wanted)
        if faults := differences(await destination.read(), wanted):
            return Report(Outcome.UNVERIFIED, original, faults)
    if changed := differences(original, await source.read()):
        return Report(Outcome.SOURCE_CHANGED, original, changed)
    return Report(Outcome.COPIED if found else Outcome.EQUAL, original, found)
