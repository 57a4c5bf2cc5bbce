"""The flags of ``kilonova tree``, ``explain``, ``capacity`` and the commands that plan moves."""

import argparse
from collections.abc import Callable

_MOST_AT_ONCE = 256
_MOST_MOVES = 20_000  # as the API allows. Its module is too slow to import for --help


def add_diagnostics_commands(
    commands: "argparse._SubParsersAction[argparse.ArgumentParser]",
) -> None:
    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=purpose)
        added.set_defaults(run=f"{name}:{name}")
        added.add_argument(
            "--os-cloud", metavar="NAME", help="a cloud in clouds.yaml (default: $OS_CLOUD)"
        )
        added.add_argument("--json", action="store_true", help="print the answer as JSON")
        return added

    tree = command("tree", "show providers with their inventory, use and traits")
    tree.add_argument("host", nargs="?", metavar="HOST", help="a host, node or pool (default: all)")

    explain = command("explain", "show where a server would go or went, or why nowhere")
    subject = explain.add_mutually_exclusive_group(required=True)
    subject.add_argument("server", nargs="?", metavar="SERVER", help="explain a past decision")
    subject.add_argument("--flavor", metavar="F", help="explain a request for this flavor")
    explain.add_argument("--image", metavar="I", help="with this image")
    explain.add_argument("--zone", metavar="Z", help="in this availability zone")
    explain.add_argument("--group", metavar="G", help="in this server group")
    explain.add_argument("--network", metavar="UUID", help="on this routed network")
    explain.add_argument("--count", type=int, metavar="N", help="this many at once (default: 1)")
    explain.add_argument("--host", metavar="H", help="also list every rule that this host fails")
    _add_project(explain)

    capacity = command("capacity", "show capacity and use, and how many more servers fit")
    capacity.add_argument("--flavor", metavar="F", help="count only this flavor")
    _add_project(capacity)

    drain = command("drain", "plan where the servers of some hosts would go")
    drain.add_argument("hosts", nargs="*", metavar="HOST")
    for flag in ("zone", "aggregate"):
        drain.add_argument(
            f"--{flag}",
            dest=f"{flag}s",
            action="append",
            default=[],
            metavar=flag[0].upper(),
            help=f"every host of this {flag}; may be repeated",
        )
    _add_apply(drain, "disable the hosts and move their servers")
    rolling = drain.add_argument_group("rolling maintenance")
    rolling.add_argument(
        "--rolling", action="store_true", help="empty the hosts in waves, and enable each again"
    )
    rolling.add_argument(
        "--wave-size", type=_number(1, _MOST_MOVES), metavar="N", help="at most N hosts in a wave"
    )
    rolling.add_argument(
        "--run", dest="on_wave", metavar="COMMAND", help="run this on each emptied wave's hosts"
    )
    rolling.add_argument("--progress", metavar="FILE", help="record finished hosts, and skip them")

    rebalance = command("rebalance", "plan moves that empty hosts, even out load or make room")
    goal = rebalance.add_mutually_exclusive_group(required=True)
    goal.add_argument("--consolidate", action="store_true", help="empty as many hosts as possible")
    goal.add_argument("--spread", action="store_true", help="even out the fullest hosts")
    goal.add_argument("--make-room", metavar="FLAVOR", help="gain slots for this flavor")
    rebalance.add_argument(
        "--count", type=_number(1, _MOST_MOVES), metavar="N", help="gain N slots (default: all)"
    )
    rebalance.add_argument("--image", metavar="I", help="slots for servers of this image")
    _add_project(rebalance)
    rebalance.add_argument("--zone", metavar="Z", help="move servers only within this zone")
    rebalance.add_argument("--aggregate", metavar="A", help="and only within this aggregate")
    rebalance.add_argument(
        "--max-moves", type=_number(0, _MOST_MOVES), metavar="N", help="make at most N moves"
    )
    rebalance.add_argument(
        "--allow-cold", action="store_true", help="restart servers that cannot move live"
    )
    _add_apply(rebalance, "make the moves")

    survive = command(
        "survive", "check that the loss of any one host, rack or zone strands nothing"
    )
    survive.add_argument(
        "--loss-of",
        action="append",
        choices=("host", "aggregate", "zone"),
        help="try only this kind of loss; may be repeated",
    )
    survive.add_argument("--match", metavar="PATTERN", help="only names such as 'rack-*'")


def _add_project(command: argparse.ArgumentParser) -> None:
    command.add_argument("--project", metavar="ID", help="for this project (default: your own)")


def _add_apply(command: argparse.ArgumentParser, purpose: str) -> None:
    command.add_argument("--apply", action="store_true", help=purpose)
    command.add_argument(
        "--concurrency",
        type=_number(1, _MOST_AT_ONCE),
        metavar="N",
        help="moves at a time (default: 8)",
    )


def _number(least: int, most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"must be a whole number from {least} to {most}")
        return int(text)

    return read
