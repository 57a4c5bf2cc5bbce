"""Reads the command line, runs the command, and turns an expected failure into one message."""

import asyncio
import atexit
import gc
import importlib
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence

from ..runtime.garbage import collect_rarely
from .arguments import parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command line, and return its exit code."""
    arguments = parser().parse_args(argv)
    # Its matrices are tiny, and idle BLAS threads would spin on the services' cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    collect_rarely()
    atexit.register(gc.freeze)  # which spares the collections that Python makes as it exits
    if not sys.warnoptions:
        # Beside Nova, oslo imports eventlet, which warns of things that no operator can change.
        warnings.filterwarnings("ignore", r"(?s).*deprecated")
    try:
        return _run(arguments)
    except KeyboardInterrupt:
        return 130


def _run(arguments: Namespace) -> int:
    from ..objects.errors import KilonovaError
    from ..runtime.configuration import configure
    from ..settings import SettingsError

    try:
        settings = configure(arguments)
        module, function = arguments.run.split(":")
        command = getattr(importlib.import_module(f".commands.{module}", __package__), function)
        with asyncio.Runner(loop_factory=_loop_factory()) as runner:
            return runner.run(command(arguments, settings)) or 0
    except (KilonovaError, SettingsError) as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    print(f"kilonova: {message}", file=sys.stderr)
    return 1


def _loop_factory() -> Callable[[], asyncio.AbstractEventLoop] | None:
    if sys.platform == "win32":
        return None
    import uvloop

    return uvloop.new_event_loop
