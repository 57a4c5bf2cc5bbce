"""``kilonova drain``: plan where the servers of some hosts would go, and move them."""

from argparse import Namespace
from collections.abc import Iterator

from ...objects.errors import InvalidRequest
from ...objects.messages.diagnostics import DrainPlan, ServerName
from ...settings import Settings
from ..diagnostics_client import open_diagnostics
from ..drain_runner import DrainRunner
from ..terminal import counted, say, show_json, table


async def drain(arguments: Namespace, settings: Settings) -> int:
    named = {kind: getattr(arguments, kind) for kind in ("hosts", "zones", "aggregates")}
    if not any(named.values()):
        raise InvalidRequest("Name a host, a --zone or an --aggregate to drain.")
    async with open_diagnostics(arguments.os_cloud) as cloud:
        plan = await cloud.ask(DrainPlan, "/drain", named)
        if arguments.apply:
            plan = await DrainRunner(cloud).carry_out(plan)
    if arguments.json:
        show_json(plan)
    else:
        say(*_lines(plan, arguments.apply))
    return int(arguments.apply and bool(plan.stuck))


def _lines(plan: DrainPlan, applied: bool) -> Iterator[str]:
    hosts, moves = counted(len(plan.hosts), "host"), counted(len(plan.moves), "server")
    if applied:
        yield f"Disabled {hosts}. {moves} moved, and {len(plan.stuck):,} did not."
    else:
        yield f"To drain {hosts}, {moves} would move, and {len(plan.stuck):,} cannot."
    if plan.moves:
        rows = [(_name(m.server), m.source, m.destination, m.kind) for m in plan.moves]
        yield from ("", *table(("Server", "From", "To", "By"), rows))
    for stuck in plan.stuck:
        yield from ("", f"{_name(stuck.server)} stays on {stuck.source} ({stuck.code}):")
        yield f"  {stuck.reason}"
    if not applied:
        yield from ("", "Nothing was changed. --apply disables the hosts and makes the moves.")


def _name(server: ServerName) -> str:
    return server.name or server.uuid
