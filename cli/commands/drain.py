"""``kilonova drain``: plan where the servers of some hosts would go, and move them."""

import asyncio
import shlex
import shutil
import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from pathlib import Path

from ...objects.errors import InvalidRequest, KilonovaError
from ...objects.messages.diagnostics import DrainPlan
from ...objects.messages.plans import RollingPlan
from ...settings import Settings
from ...text import printable
from ..diagnostics_client import open_diagnostics
from ..drain_runner import DrainRunner
from ..plan_lines import move_lines, stuck_lines
from ..terminal import counted, read_line, say, show_json
from ..wave_runner import FinishedHosts, WaveRunner

_OF_ROLLING = {"wave_size": "--wave-size", "on_wave": "--run", "progress": "--progress"}
_TO_GO_ON = "The wave's hosts stay disabled. Run this again to go on with them."


async def drain(arguments: Namespace, settings: Settings) -> int:
    named = {kind: getattr(arguments, kind) for kind in ("hosts", "zones", "aggregates")}
    if not any(named.values()):
        raise InvalidRequest("Name a host, a --zone or an --aggregate to drain.")
    if arguments.rolling:
        return await _rolling(arguments, {**named, "max_hosts": arguments.wave_size})
    for name, flag in _OF_ROLLING.items():
        if getattr(arguments, name) is not None:
            raise InvalidRequest(f"{flag} goes with --rolling.")
    async with open_diagnostics(arguments.os_cloud) as cloud:
        plan = await cloud.ask(DrainPlan, "/drain", named)
        if arguments.apply:
            plan = await DrainRunner(cloud, arguments.concurrency).carry_out(plan)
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
    yield from move_lines(plan.moves)
    yield from stuck_lines(plan.stuck)
    if not applied:
        yield from ("", "Nothing was changed. --apply disables the hosts and makes the moves.")


async def _rolling(arguments: Namespace, asked: Mapping[str, object]) -> int:
    finished = FinishedHosts(Path(arguments.progress) if arguments.progress else None)
    maintain = _pause if arguments.on_wave is None else _command(arguments.on_wave)
    async with open_diagnostics(arguments.os_cloud) as cloud:
        if arguments.apply:
            runner = WaveRunner(cloud, maintain, finished, arguments.concurrency)
            plan = await runner.carry_out(asked)
        else:
            plan = await cloud.ask(RollingPlan, "/waves", {**asked, "done": finished.names})
    if arguments.json:
        show_json(plan)
    else:
        say(*_rolling_lines(plan, arguments.apply))
    return int(arguments.apply and bool(plan.blocked or plan.stuck))


def _rolling_lines(plan: RollingPlan, applied: bool) -> Iterator[str]:
    hosts = counted(sum(len(wave.hosts) for wave in plan.waves), "host")
    moves = counted(sum(len(wave.moves) for wave in plan.waves), "move")
    waves = counted(len(plan.waves), "wave")
    if applied:
        yield f"Maintained {hosts} in {waves}, with {moves}."
    else:
        yield f"To maintain {hosts} would take {waves} and {moves}."
    for number, wave in enumerate(plan.waves, 1):
        yield from ("", f"Wave {number}: {', '.join(wave.hosts) or 'no host was emptied'}")
        yield from move_lines(wave.moves)
    if plan.blocked:
        yield from ("", f"Passed over, as they cannot be emptied: {', '.join(plan.blocked)}")
    yield from stuck_lines(plan.stuck)
    if not applied:
        yield from ("", "Nothing was changed. --apply runs the waves.")


async def _pause(hosts: Sequence[str]) -> None:
    _tell(f"Empty and disabled: {', '.join(hosts)}. Press Enter to enable them and go on.")
    if not await read_line():
        raise KilonovaError(f"Standard input has ended, and no --run was given. {_TO_GO_ON}")


def _command(line: str) -> Callable[[Sequence[str]], Awaitable[None]]:
    """Return what runs a command with a wave's hosts as further arguments. No shell reads them."""
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise InvalidRequest(f"--run cannot be read: {error}.") from None
    if not words or not shutil.which(words[0]):
        raise InvalidRequest(f"--run does not start with a program that can be run: {line!r}")

    async def run(hosts: Sequence[str]) -> None:
        _tell(f"Running {shlex.join([*words, *hosts])}")
        try:  # standard output is kept for the answer
            process = await asyncio.create_subprocess_exec(*words, *hosts, stdout=sys.stderr)
        except OSError as error:
            raise KilonovaError(
                f"{words[0]} did not start: {error.strerror}. {_TO_GO_ON}"
            ) from None
        if code := await process.wait():
            raise KilonovaError(f"{words[0]} exited with {code}. {_TO_GO_ON}")

    return run


def _tell(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)
