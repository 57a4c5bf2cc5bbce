"""The flags of ``kilonova simulate``."""

import argparse
from pathlib import Path


def add_simulate_command(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    purpose = "replay a trace on a fleet, and compare scheduling configurations"
    simulate = commands.add_parser("simulate", help=purpose, description=purpose)
    simulate.set_defaults(run="simulate:simulate")
    add = simulate.add_argument
    add("--fleet", type=Path, required=True, metavar="FILE", help="a fleet file")
    add("--trace", type=Path, required=True, metavar="FILE", help="a CSV file, plain or gzipped")
    add(
        "--scheduling-config",
        type=Path,
        action="append",
        default=[],
        dest="configs",  # each is a run of its own, so they are not merged into the settings
        metavar="FILE",
        help="replay with this file's filters and weighers; repeat it to compare several",
    )
    add(
        "--fewest-hosts",
        nargs="?",
        const="",
        metavar="HOST",
        help="also find the fewest hosts like HOST that serve the trace (default: like the first)",
    )
    add("--chart", type=Path, metavar="FILE", help="draw refusals and empty hosts, as SVG")
    add("--json", action="store_true", help="print the runs as JSON")
