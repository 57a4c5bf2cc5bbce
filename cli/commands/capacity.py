"""``kilonova capacity``: show capacity and use, and how many more servers fit."""

from argparse import Namespace
from collections.abc import Iterator

from ...objects.messages.diagnostics import Capacity, Headroom, ResourceTotals, Scope
from ...settings import Settings
from ..diagnostics_client import open_diagnostics
from ..terminal import counted, say, show_json, table


async def capacity(arguments: Namespace, settings: Settings) -> None:
    async with open_diagnostics(arguments.os_cloud) as cloud:
        answer = await cloud.ask(
            Capacity, "/capacity", flavor=arguments.flavor, project=arguments.project
        )
    if arguments.json:
        show_json(answer)
        return
    lines = list(_lines("The fleet", answer.fleet))
    for kind, scopes in (("Zone", answer.zones), ("Aggregate", answer.aggregates)):
        for scope in scopes:
            lines += ["", *_lines(f"{kind} {scope.name}", scope)]
    say(*lines)


def _lines(title: str, scope: Scope) -> Iterator[str]:
    yield f"{title}: {counted(scope.hosts, 'host')}, {scope.available:,} enabled and up"
    if not scope.hosts:
        return
    headings = "Resource", ">Total", ">Reserved", ">Capacity", ">Used", ">Use", ">Free", ">Stranded"
    yield from table(headings, [(name, *_totals_row(s)) for name, s in scope.resources.items()], 2)
    if scope.flavors:
        yield ""
        yield from table(
            ("Flavor", ">More fit", "Runs out first"), map(_headroom, scope.flavors), 2
        )


def _totals_row(totals: ResourceTotals) -> tuple[object, ...]:
    use = f"{totals.used / totals.capacity:.0%}" if totals.capacity else None
    return (
        *(totals.total, totals.reserved, totals.capacity),
        *(totals.used, use, totals.free, totals.stranded),
    )


def _headroom(room: Headroom) -> tuple[object, ...]:
    fits = room.fits if room.exact else f"about {room.fits:,}"
    return room.flavor, fits, room.problem or room.runs_out
