"""Running a service until a signal stops it."""

import asyncio
import gc
import logging
import os
import signal
from contextlib import AbstractAsyncContextManager

from ..settings import Settings

LOG = logging.getLogger(__name__)


async def run_until_stopped(service: AbstractAsyncContextManager[str], settings: Settings) -> None:
    """Print the service's ``ready`` line, and wait.

    On SIGTERM or Ctrl-C the service finishes its work in hand. A second signal does not wait.
    """
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None

    def stop() -> None:
        if task.cancelling():
            _abandon()
        task.cancel()
        if patience := settings.default.graceful_shutdown_timeout:
            loop.call_later(patience, _abandon)

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop)
    # Most objects here live for one request or for ever. Frequent collections would find neither.
    gc.set_threshold(50_000, 20, 20)
    try:
        async with service as summary:
            gc.collect()
            gc.freeze()
            print(f"ready: {summary}", flush=True)
            await loop.create_future()
    except asyncio.CancelledError:
        LOG.info("Stopped.")


def _abandon() -> None:
    LOG.warning("Stopping with work in hand. What was committed is safe, and will be resumed.")
    os._exit(1)
