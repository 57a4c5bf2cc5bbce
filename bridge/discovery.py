"""Mapping new hosts to their cells with ``nova-manage``, which nova-scheduler did periodically."""

import asyncio
import contextlib
import logging
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from oslo_utils.strutils import mask_password

from ..objects.errors import KilonovaError
from ..rpc.periodic import every
from ..settings import Settings

LOG = logging.getLogger(__name__)
_USUAL_SECONDS = 60  # what an interval of 0 means to Nova
_TIMEOUT = 600


def discovering_hosts(
    settings: Settings, files: Sequence[Path]
) -> contextlib.AbstractAsyncContextManager[None]:
    """Discover hosts every ``discover_hosts_in_cells_interval`` seconds inside the block."""
    if problem := why_not_discovering(settings):
        LOG.warning("%s", problem)
    seconds = settings.scheduler.discover_hosts_in_cells_interval or _USUAL_SECONDS
    command = [*_nova_manage(settings, files), "cell_v2", "discover_hosts"]
    return every(seconds, "The discovery of hosts", lambda: _run(command))


def why_not_discovering(settings: Settings) -> str | None:
    """Return why hosts would not be discovered though the settings ask for it, or None."""
    program = _nova_manage(settings, ())[0]
    if settings.scheduler.discover_hosts_in_cells_interval < 0 or shutil.which(program):
        return None
    return (
        f"New hosts are not mapped to their cells, as the program {program!r} is not found. "
        "Set [bridge] nova_manage to the command that runs nova-manage."
    )


def _nova_manage(settings: Settings, files: Sequence[Path]) -> list[str]:
    if command := settings.bridge.nova_manage:
        return shlex.split(command)
    return ["nova-manage", *(f"--config-file={path}" for path in files)]


async def _run(command: Sequence[str]) -> None:
    try:
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
    except OSError as error:
        raise KilonovaError(f"{command[0]} cannot be run: {error.strerror}.") from None
    try:
        async with asyncio.timeout(_TIMEOUT):
            output, _ = await process.communicate()
    except TimeoutError:
        raise KilonovaError(f"nova-manage did not end in {_TIMEOUT} s.") from None
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        last = output.decode(errors="replace").strip().rpartition("\n")[2]
        raise KilonovaError(f"nova-manage ended with {process.returncode}: {mask_password(last)}")
