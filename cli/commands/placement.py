"""``kilonova placement copy-in`` and ``copy-out``: copy between the store and stock Placement."""

import contextlib
import json
from argparse import Namespace
from collections import Counter

from ...bridge.placement_copy import (
    Difference,
    DifferenceKind,
    OurSide,
    Outcome,
    Report,
    Side,
    StockSide,
    copy,
)
from ...runtime.progress import progress
from ...settings import Settings
from ...settings.sections.placement import placement_database
from ...store import open_store
from ...store.engine.database import Database
from ...store.engine.dialects import DatabaseAddress
from ...text import printable

_MAX_LINES, _MAX_IN_JSON = 50, 10_000
_VERDICTS = {
    Outcome.EQUAL: "Nothing to copy: {source} and {destination} are equal ({counts}).",
    Outcome.COPIED: "Copied and verified: {added:,} added, {changed:,} changed and {removed:,} "
    "removed. Now {source} and {destination} are equal ({counts}).",
    Outcome.DIFFERENT: "A copy would add {added:,}, change {changed:,} and remove {removed:,} "
    "in {destination}. Nothing was written.",
    Outcome.REFUSED: "Nothing was copied, as that would change {changed:,} and remove {removed:,} "
    "in {destination}. To allow it, add --overwrite.",
    Outcome.SOURCE_CHANGED: "The copy is already out of date: {source} changed meanwhile, as "
    "listed. Stop whatever writes to it, and run this again with --overwrite.",
    Outcome.UNVERIFIED: "The copy was written, but {destination} now differs from it, as listed. "
    "Stop whatever writes to it, and run this again with --overwrite.",
}


async def copy_between(arguments: Namespace, settings: Settings) -> int:
    async with contextlib.AsyncExitStack() as stack:
        address = DatabaseAddress.of(*placement_database(arguments.placement_config))
        stock = StockSide(Database(settings, address), progress)
        stack.push_async_callback(stock.database.close)
        await stock.check()
        store = await stack.enter_async_context(open_store(settings, keep_trying=False))
        sides: list[Side] = [stock, OurSide(store, progress)]
        source, destination = sides if arguments.action == "copy-in" else reversed(sides)
        report = await copy(
            source, destination, overwrite=arguments.overwrite, dry_run=arguments.dry_run
        )
    if arguments.json:
        _print_json(report)
    else:
        _print_text(report, source.name, destination.name)
    return 0 if report.outcome in (Outcome.EQUAL, Outcome.COPIED) else 1


def _print_json(report: Report) -> None:
    listed = [
        {"kind": one.kind, "key": one.key, "change": one.change, "detail": one.detail}
        for one in _to_list(report)[:_MAX_IN_JSON]
    ]
    summary = {"outcome": report.outcome, "counts": report.counts, **_changes(report)}
    print(json.dumps({**summary, "differences": listed}, indent=2))


def _print_text(report: Report, source: str, destination: str) -> None:
    listed = _to_list(report)
    for one in listed[:_MAX_LINES]:
        print(printable(f"{one.change:<6}  {one.kind} {one.key}  {one.detail}".rstrip()))
    if len(listed) > _MAX_LINES:
        print(f"... and {len(listed) - _MAX_LINES:,} more. --json lists up to {_MAX_IN_JSON:,}.")
    counts = ", ".join(f"{what.replace('_', ' ')}: {n:,}" for what, n in report.counts.items())
    verdict = _VERDICTS[report.outcome]
    print(verdict.format(source=source, destination=destination, counts=counts, **_changes(report)))


def _to_list(report: Report) -> list[Difference]:
    """Return the differences to show, losses first. A successful copy only counts its additions."""
    losses = [one for one in report.differences if one.change is not DifferenceKind.ADD]
    if report.outcome is Outcome.COPIED:
        return losses
    return losses + [one for one in report.differences if one.change is DifferenceKind.ADD]


def _changes(report: Report) -> dict[str, int]:
    counted = Counter(one.change for one in report.differences)
    words = {
        "added": DifferenceKind.ADD,
        "changed": DifferenceKind.CHANGE,
        "removed": DifferenceKind.REMOVE,
    }
    return {word: counted[change] for word, change in words.items()}
