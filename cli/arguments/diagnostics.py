"""The flags of ``kilonova tree``, ``explain``, ``capacity`` and ``drain``."""

import argparse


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
    explain.add_argument("--count", type=int, metavar="N", help="this many at once (default: 1)")
    explain.add_argument("--host", metavar="H", help="also list every rule that this host fails")

    capacity = command("capacity", "show capacity and use, and how many more servers fit")
    capacity.add_argument("--flavor", metavar="F", help="count only this flavor")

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
    drain.add_argument("--apply", action="store_true", help="disable the hosts and move them")
