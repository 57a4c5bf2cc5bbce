"""The flags of ``kilonova shadow``."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any


def add_shadow_commands(
    commands: "argparse._SubParsersAction[Any]",
    configured: argparse.ArgumentParser,
    port: Callable[[str], int],
) -> None:
    shadow = commands.add_parser("shadow", help="try kilonova on a stock Nova's live requests")
    actions = shadow.add_subparsers(dest="action", required=True, metavar="ACTION")

    purpose = "decide each request that stock decides, and compare, with no effect on Nova"
    run = actions.add_parser("run", help=purpose, description=purpose, parents=[configured])
    run.set_defaults(run="shadow:run")
    run.add_argument(
        "--placement-config",
        type=Path,
        required=True,
        metavar="FILE",
        help="placement.conf, for its [placement_database] connection",
    )
    run.add_argument(
        "--port", type=port, metavar="P", help="the diagnostics' port (default: any free one)"
    )
    run.add_argument(
        "--state-dir",
        type=Path,
        metavar="DIR",
        help="where to write the diagnostics' clouds.yaml (default: kilonova-state)",
    )

    purpose = "show how kilonova's decisions compare with stock's, and whether to switch"
    report = actions.add_parser("report", help=purpose, description=purpose, parents=[configured])
    report.set_defaults(run="shadow:report")
    report.add_argument(
        "--since", metavar="TIME", help="an ISO 8601 time, in UTC, or an age such as 30m, 6h or 7d"
    )
    report.add_argument("--json", action="store_true", help="print the report as JSON")
