"""``kilonova rebalance``: plan moves that empty hosts, even out load or make room; make them."""

from argparse import Namespace
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ...objects.errors import InvalidRequest
from ...objects.messages.plans import RebalancePlan
from ...settings import Settings
from ..diagnostics_client import DiagnosticsClient, open_diagnostics
from ..move_runner import BUSY, UNCONFIRMED, MoveRunner
from ..plan_lines import move_lines, stuck_lines
from ..terminal import counted, say, show_json, table

_OF_MAKE_ROOM = ("count", "image", "project")
_MAX_STUCK_LISTED = 10


async def rebalance(arguments: Namespace, settings: Settings) -> int:
    goal = "consolidate" if arguments.consolidate else "spread" if arguments.spread else "make-room"
    names = (*_OF_MAKE_ROOM, "zone", "aggregate", "max_moves", "allow_cold")
    asked = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    if goal != "make-room" and (misplaced := asked.keys() & _OF_MAKE_ROOM):
        raise InvalidRequest(f"--{min(misplaced)} goes with --make-room.")
    asked |= {"goal": goal, "flavor": arguments.make_room}
    async with open_diagnostics(arguments.os_cloud) as cloud:
        plan = await cloud.ask(RebalancePlan, "/rebalance", asked)
        if arguments.apply:
            plan = await carry_out(cloud, plan, asked, arguments.concurrency)
    if arguments.json:
        show_json(plan)
    else:
        say(*_lines(plan, arguments))
    return int(any(each.code in ("move.failed", "move.error") for each in plan.stuck))


async def carry_out(
    cloud: DiagnosticsClient, plan: RebalancePlan, asked: Mapping[str, object], at_once: int | None
) -> RebalancePlan:
    """Make a plan's moves. Return those that were made, with the figures that were reached."""
    runner = MoveRunner(cloud.compute_for(plan.moved_by), at_once)
    # An interrupted run leaves moves under way, whose claims on both hosts distort a plan.
    for code in (BUSY, UNCONFIRMED) if asked.get("allow_cold") else (BUSY,):
        if left_over := [each for each in plan.stuck if each.code == code]:
            await runner.finish(left_over)
            plan = await cloud.ask(RebalancePlan, "/rebalance", asked)
    await runner.make(plan.moves)

    made = {move.server: move for move in runner.moved}
    ended = made.keys() | {each.server for each in runner.broken}
    failed = [runner.failure(move) for move in plan.moves if move.server not in ended]
    now = await cloud.ask(RebalancePlan, "/rebalance", {**asked, "max_moves": 0})
    return replace(
        plan,
        moves=[made[move.server] for move in plan.moves if move.server in made],
        stuck=[*failed, *runner.broken, *plan.stuck],
        after=now.before,
        emptied=sorted(set(plan.emptied).difference(each.source for each in failed)),
    )


def _lines(plan: RebalancePlan, arguments: Namespace) -> Iterator[str]:
    before, after = plan.before, plan.after
    gained = (after.slots or 0) - (before.slots or 0)
    would, did, what = {
        "consolidate": ("empty", "emptied", counted(len(plan.emptied), "host")),
        "spread": ("even out", "evened out", counted(len({m.source for m in plan.moves}), "host")),
        "make-room": ("gain", "gained", f"{counted(gained, 'slot')} for {arguments.make_room}"),
    }[plan.goal]
    if plan.moves:
        verb = did if arguments.apply else f"would {would}"
        yield f"{counted(len(plan.moves), 'move')} {verb} {what}."
    else:
        yield "No server was moved." if arguments.apply else "No move was found that would help."
    if arguments.count and gained < arguments.count:
        yield f"That is {arguments.count - gained:,} short of --count."

    rows: list[tuple[object, ...]] = [
        ("Hosts in use", before.hosts_in_use, after.hosts_in_use),
        ("Empty hosts", before.empty_hosts, after.empty_hosts),
        ("Fullest host", f"{before.fullest:.0%}", f"{after.fullest:.0%}"),
    ]
    if before.slots is not None:
        rows.append((f"Slots for {arguments.make_room}", before.slots, after.slots))
    yield from ("", *table(("", ">Before", ">After"), rows))
    yield from move_lines(plan.moves)
    yield from stuck_lines(plan.stuck[:_MAX_STUCK_LISTED])
    if unlisted := plan.stuck[_MAX_STUCK_LISTED:]:
        yield from ("", f"--json lists {counted(len(unlisted), 'more server')} that must stay.")
    if any(each.code == "move.cold_only" for each in plan.stuck):
        yield from ("", "--allow-cold also moves the servers that would have to be stopped.")
    if plan.moves and not arguments.apply:
        yield from ("", "Nothing was changed. --apply makes the moves.")
