"""The commands and their flags. Start at ``parser``.

Nothing here imports a command, so ``--help`` is quick. Each parser sets ``run`` to the
``module:function`` in ``commands/`` that carries it out.
"""

import argparse
import re
from collections.abc import Callable
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

from ...runtime import SERVICES
from .diagnostics import add_diagnostics_commands
from .placement import add_placement_commands
from .shadow import add_shadow_commands
from .simulate import add_simulate_command

MAX_HOSTS = 100_000


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Report a mistake, hiding the password of any URL that argparse quotes."""
        from ...settings.urls import hide_password

        super().error(re.sub(r"\w[\w+.-]*://\S+", lambda url: hide_password(url[0]), message))


def parser() -> argparse.ArgumentParser:
    """Return the parser of the whole command line."""
    top: argparse.ArgumentParser = _Parser(
        prog="kilonova", description="Decide where servers run, and track what they use."
    )
    top.add_argument("--version", action="version", version=f"kilonova {version('kilonova')}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    configured = argparse.ArgumentParser(add_help=False)
    configured.add_argument(
        "--config-file",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="an INI file, such as nova.conf; if repeated, later files win",
    )
    stored = argparse.ArgumentParser(add_help=False, parents=[configured])
    stored.add_argument(
        "--state-dir",
        type=Path,
        metavar="DIR",
        help="where state is kept (default: kilonova-state)",
    )
    stored.add_argument("--database", metavar="URL", help="default: SQLite in the state folder")

    listening = argparse.ArgumentParser(add_help=False)
    listening.add_argument(
        "--port",
        type=_between(0, 65535),
        metavar="P",
        help="the REST API's port, or 0 for any free one (default: 8774)",
    )

    def command(
        name: str, run: str, purpose: str, *parents: argparse.ArgumentParser
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=purpose, parents=parents)
        added.set_defaults(run=run)
        return added

    demo = command("demo", "demo:demo", "place servers on a small simulated cloud, and show why")
    demo.add_argument("--json", action="store_true", help="print the servers as JSON")

    up = command(
        "up", "up:up", "run a whole cloud in one process, until it is stopped", stored, listening
    )
    fleet = up.add_mutually_exclusive_group()
    fleet.add_argument(
        "--hosts",
        type=_between(0, MAX_HOSTS),
        metavar="N",
        help="simulate N identical hosts (a new cloud gets 10)",
    )
    fleet.add_argument("--fleet", type=Path, metavar="FILE", help="simulate a fleet file's hosts")
    up.add_argument(
        "--scheduling-config",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="take filters and weighers from a real cloud's nova.conf, but no address or login",
    )
    up.add_argument("--transport-url", metavar="URL", help="default: a bus inside the process")
    up.add_argument(
        "--only",
        type=_services,
        default=frozenset(SERVICES),
        metavar="SERVICE,...",
        help=f"run only some of: {', '.join(SERVICES)}",
    )

    command("api", "services:api", "run the REST APIs", configured, listening)
    command("conductor", "services:conductor", "run a conductor", configured)
    command("scheduler", "services:scheduler", "run a scheduler", configured)
    command("compute", "services:compute", "run a compute agent", configured)
    command("bridge", "bridge:bridge", "mirror Nova's hosts into the store", configured)

    add_diagnostics_commands(commands)
    add_simulate_command(commands)

    snapshot = command(
        "snapshot",
        "snapshot:snapshot",
        "write a fleet file from a running cloud, by reads alone",
        configured,
    )
    snapshot.add_argument(
        "--output", type=Path, required=True, metavar="FILE", help="YAML, or JSON if it is .json"
    )
    snapshot.add_argument(
        "--os-cloud", metavar="NAME", help="a cloud in clouds.yaml (default: $OS_CLOUD)"
    )
    snapshot.add_argument(
        "--concurrency",
        type=_between(1, 32),
        default=8,
        metavar="N",
        help="the most requests at a time (default: 8)",
    )
    snapshot.add_argument("--json", action="store_true", help="print the summary as JSON")

    check = command("check", "check:check", "list what a Nova cloud uses that kilonova lacks")
    check.add_argument(
        "--config-file",
        type=Path,
        action="append",
        required=True,
        dest="nova_conf",  # the command reads them itself, as a refused value must not stop it
        metavar="FILE",
        help="nova-scheduler's nova.conf; if repeated, later files win",
    )
    check.add_argument("--json", action="store_true", help="print the findings as JSON")

    audit = command(
        "audit", "audit:audit", "check the stored records, and list the rows at fault", stored
    )
    audit.add_argument("--json", action="store_true", help="print the faults as JSON")

    add_shadow_commands(commands, configured, _between(0, 65535))
    add_placement_commands(commands, stored)

    database = commands.add_parser("db", help="look after the database")
    actions = database.add_subparsers(dest="action", required=True, metavar="ACTION")
    sync = actions.add_parser("sync", help="create or migrate the schema", parents=[stored])
    sync.set_defaults(run="database:sync")
    purpose = "delete deleted servers and other old history for good, while the cloud runs"
    purge = actions.add_parser("purge", help=purpose, description=purpose, parents=[stored])
    purge.set_defaults(run="database:purge")
    purge.add_argument(
        "--before",
        type=_seconds,
        required=True,
        metavar="DATE",
        help="an ISO 8601 date or time, in UTC unless it has a zone",
    )
    purge.add_argument("--json", action="store_true", help="print the counts as JSON")
    return top


def _seconds(text: str) -> float:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a date such as 2025-01-31, or a time such as 2025-01-31T12:00:00Z"
        ) from None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _between(least: int, most: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not (text.isascii() and text.isdigit() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(
                f"{text!r} is not a whole number from {least} to {most}"
            )
        return int(text)

    return number


def _services(text: str) -> frozenset[str]:
    names = frozenset(name.strip().lower() for name in text.split(","))
    if unknown := names.difference(SERVICES):
        raise argparse.ArgumentTypeError(f"{min(unknown)!r} is not one of {', '.join(SERVICES)}")
    return names
