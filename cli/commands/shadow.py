"""``kilonova shadow run`` and ``report``: try kilonova on a stock Nova's live requests."""

import functools
import time
from argparse import Namespace
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from ...objects.messages.shadow import ShadowFinding, ShadowReport, read_since
from ...settings import Settings, SettingsError
from ...store import open_store
from ...store.queries import shadow
from ..terminal import counted, say, show_json, table

_MAX_LISTED = 20  # of each kind


async def run(arguments: Namespace, settings: Settings) -> None:
    from ...runtime.lifetime import run_until_stopped  # a report starts sooner without these
    from ...runtime.shadow import ShadowFlags, shadow_service

    _require_own_database(settings)
    folder = arguments.state_dir or Path("kilonova-state")  # nova.conf's state_path is Nova's
    flags = ShadowFlags(arguments.placement_config, arguments.port or 0, folder)
    await run_until_stopped(functools.partial(shadow_service, flags), arguments, settings)


async def report(arguments: Namespace, settings: Settings) -> None:
    _require_own_database(settings)
    since = 0.0 if arguments.since is None else read_since(arguments.since, time.time())
    async with open_store(settings, keep_trying=False) as store:
        found = await shadow.report(store, since)
    if arguments.json:
        show_json(found)
    else:
        say(*_lines(found))


def _require_own_database(settings: Settings) -> None:
    if settings.kilonova_database.connection is None:
        raise SettingsError(
            "A shadow keeps its records in a database of its own. In a --config-file besides "
            "nova.conf, set [kilonova_database] connection."
        )


def _lines(found: ShadowReport) -> Iterator[str]:
    if found.first_at is not None and found.last_at is not None:
        span = f"from {_time(found.first_at)} to {_time(found.last_at)} UTC"
        yield from (f"{counted(found.requests, 'request')}, {span}.", "")
    kinds = (
        ("Agreed", found.agreed, ()),
        ("Disagreed", found.disagreed, found.disagreements),
        ("Refused by stock, with room", found.refused_by_stock, found.refusals_with_room),
        ("Unsupported", found.unsupported, found.unsupported_requests),
        ("Undecided", found.undecided, found.undecided_requests),
        ("Dropped", found.dropped, ()),
    )
    yield from table(("Outcome", ">Requests"), [(title, count) for title, count, _ in kinds])
    if times := found.decision_ms:
        yield ""
        yield (
            f"kilonova decided in {times.median:g} ms at the median, {times.p99:g} ms at the 99th "
            f"percentile, and {times.longest:g} ms at most."
        )
    for title, count, findings in kinds:
        if findings:
            yield from ("", f"{title}:")
            for finding in findings[:_MAX_LISTED]:
                yield from _finding(finding)
            if count > _MAX_LISTED:
                more = f"{count - _MAX_LISTED:,} earlier ones"
                yield f"  ... and {more}. --json lists up to {shadow.MAX_LISTED:,}."
    yield from ("", found.advice)


def _finding(finding: ShadowFinding) -> Iterator[str]:
    what = f"{len(finding.servers):,} x {finding.flavor or 'an unnamed flavor'}"
    yield f"  {_time(finding.at)}  {what}  {' '.join(finding.servers[:1])}  {finding.request_id}"
    for rule in finding.rules:
        yield f"    Stock chose {finding.stock_host}, which fails {rule.code}: {rule.text}."
    ours = f" kilonova's choice is {finding.our_host}." if finding.our_host else ""
    yield f"    {finding.reason}{ours}"


def _time(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%d %H:%M:%S")
