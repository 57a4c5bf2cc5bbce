"""Running a service until a signal stops it."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import socket
from argparse import Namespace
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from ..rpc.levels import Levels
from ..settings import Settings, SettingsError
from .configuration import read_settings
from .monitoring.monitor import Monitor

LOG = logging.getLogger(__name__)


async def run_until_stopped(
    service: Callable[[Settings, Levels, Monitor], AbstractAsyncContextManager[str]],
    arguments: Namespace,
    settings: Settings,
) -> None:
    """Start a service, print its ``ready`` line, and run it until a signal comes.

    On SIGTERM or Ctrl-C the service finishes its running work. A second signal ends it at once.
    SIGHUP reads ``[upgrade_levels]`` again.
    """
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None

    def stop() -> None:
        if task.cancelling():
            _exit_at_once()
        monitor.phase = "stopping"
        _notify_systemd("STOPPING=1")
        task.cancel()
        if timeout := settings.default.graceful_shutdown_timeout:
            loop.call_later(timeout, _exit_at_once)

    def reload() -> None:
        try:
            levels.configure(read_settings(arguments))
        except SettingsError as error:
            LOG.error("Keeping the present [upgrade_levels]. %s", error)
        else:
            LOG.info("Read [upgrade_levels] again: %s.", levels)

    levels, monitor = Levels(settings), Monitor(settings.monitoring)
    loop.add_signal_handler(signal.SIGHUP, reload)
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop)
    try:
        async with (
            _listener(settings, monitor, arguments.command),
            service(settings, levels, monitor) as summary,
        ):
            gc.collect()
            gc.freeze()
            monitor.phase = "running"
            _notify_systemd("READY=1")
            print(f"ready: {summary}", flush=True)
            await loop.create_future()
    except asyncio.CancelledError:
        LOG.info("Stopped.")


def _listener(settings: Settings, monitor: Monitor, name: str) -> AbstractAsyncContextManager[None]:
    if settings.monitoring.port is None:
        return contextlib.nullcontext()
    from .monitoring.listener import serve_monitor  # a web server is slow to import

    return serve_monitor(settings.monitoring, monitor, name)


def _notify_systemd(state: str) -> None:
    """Send a state to systemd, if this process is a unit of ``Type=notify``.

    Only such a unit has the socket. An ``@`` marks an abstract address.
    """
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.setblocking(False)
            manager.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)
    except OSError as error:
        LOG.warning("Could not tell systemd %s: %s", state, error)


def _exit_at_once() -> None:
    LOG.warning("Stopping with work in hand. What was committed is safe, and will be resumed.")
    os._exit(1)
