"""The flags of ``kilonova placement``."""

import argparse
from pathlib import Path
from typing import Any


def add_placement_commands(
    commands: "argparse._SubParsersAction[Any]", stored: argparse.ArgumentParser
) -> None:
    placement = commands.add_parser("placement", help="move in from stock Placement, or back")
    actions = placement.add_subparsers(dest="action", required=True, metavar="ACTION")
    for name, purpose in (
        ("copy-in", "copy stock Placement's database into the store, and verify the copy"),
        ("copy-out", "copy the store into stock Placement's database, and verify the copy"),
    ):
        action = actions.add_parser(name, help=purpose, description=purpose, parents=[stored])
        action.set_defaults(run="placement:copy_between")
        action.add_argument(
            "--placement-config",
            type=Path,
            required=True,
            metavar="FILE",
            help="placement.conf, for its [placement_database] connection",
        )
        action.add_argument(
            "--overwrite",
            action="store_true",
            help="also change and remove what differs in the destination",
        )
        action.add_argument(
            "--dry-run", action="store_true", help="only list the differences; exit with 1 if any"
        )
        action.add_argument("--json", action="store_true", help="print the report as JSON")
