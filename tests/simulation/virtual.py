"""An event loop on which time passes only when all is idle, and chance comes from one seed."""

import asyncio
import contextlib
import random
import selectors
from unittest import mock

import aiosqlite.core


class VirtualLoop(asyncio.SelectorEventLoop):
    """Where another loop would wait for its next timer, this one jumps to it."""

    def __init__(self):
        self.now = 0.0
        super().__init__(_Skipping(self))

    def time(self):
        return self.now

    def call_soon_threadsafe(self, *args, **kwargs):
        # Not even an async generator's finaliser is left to the garbage collector's timing.
        if asyncio._get_running_loop() is not self and self.is_running():
            raise AssertionError("A thread takes part in the simulation, so no seed would repeat.")
        return self.call_soon(*args, **kwargs)


class _Skipping(selectors.SelectSelector):
    def __init__(self, loop):
        super().__init__()
        self._loop = loop

    def select(self, timeout=None):
        assert timeout is not None, "Every task waits, and no timer is set."
        self._loop.now += timeout
        return []


class _Inline:
    """Stands in for both the thread and the queue of an aiosqlite connection."""

    def __init__(self, **thread_options):
        pass

    def start(self):
        pass

    def put_nowait(self, item):
        future, function = item
        try:
            outcome, settle = function(), aiosqlite.core.set_result
        except Exception as error:
            outcome, settle = error, aiosqlite.core.set_exception
        if future:
            settle(future, outcome)


@contextlib.contextmanager
def seeded(seed):
    """UUIDs, message ids and jitter come from the seed, and SQLite runs on the loop's thread.

    Work takes no time, so none is cut into slices by the speed of the machine.
    """
    before = random.getstate()
    random.seed(f"jitter {seed}")
    try:
        with (
            mock.patch("os.urandom", random.Random(f"ids {seed}").randbytes),
            mock.patch("time.perf_counter", lambda: 0.0),
            mock.patch("kilonova.rpc.periodic.wall_clock", lambda: asyncio.get_event_loop().time()),
            mock.patch.multiple(aiosqlite.core, Thread=_Inline, SimpleQueue=_Inline),
        ):
            yield
    finally:
        random.setstate(before)
