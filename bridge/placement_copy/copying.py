"""One copy, in either direction: compare, write, and verify."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from ...objects.errors import KilonovaError
from ...store.placement.contents import Contents
from .differences import Difference, DifferenceKind, differences
from .sides import Side


class Outcome(enum.StrEnum):
    EQUAL = "equal"
    COPIED = "copied"
    DIFFERENT = "different"  # in a dry run
    REFUSED = "refused"
    SOURCE_CHANGED = "source_changed"
    UNVERIFIED = "unverified"


@dataclass(frozen=True, slots=True)
class Report:
    outcome: Outcome
    source: Contents
    # What was done. After any other outcome than "copied", what is still to be done.
    differences: Sequence[Difference]


async def copy(source: Side, destination: Side, *, overwrite: bool, dry_run: bool) -> Report:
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
    if delta := differences(original, await source.read()):
        return Report(Outcome.SOURCE_CHANGED, original, delta)
    return Report(Outcome.COPIED if found else Outcome.EQUAL, original, found)
