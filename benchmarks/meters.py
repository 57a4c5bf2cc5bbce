"""The CPU time and memory of processes, with their descendants."""

import contextlib
import time
from collections.abc import Iterable
from dataclasses import dataclass

import psutil
from kilonova.testing import Process

MIB = 2**20


@dataclass(frozen=True)
class Memory:
    """The memory of some processes: in all, and of the largest."""

    # Pages that forked workers share are counted once (PSS).
    total_mib: float
    largest_rss_mib: float


def cpu_seconds(roots: Iterable[Process]) -> float:
    total = 0.0
    for member in _families(roots):
        with contextlib.suppress(psutil.NoSuchProcess):
            times = member.cpu_times()
            # With those that have ended, or the sum could fall.
            total += times.user + times.system + times.children_user + times.children_system
    return total


def memory(roots: Iterable[Process]) -> Memory:
    sizes = [member.memory_full_info() for member in _families(roots)]
    return Memory(sum(size.pss for size in sizes) / MIB, max(size.rss for size in sizes) / MIB)


def wait_until_idle(roots: list[Process], timeout: float = 600) -> None:
    """Return once the processes have used almost no CPU for a second."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        before = cpu_seconds(roots)
        time.sleep(1)
        if cpu_seconds(roots) - before < 0.05:
            return
    raise TimeoutError(f"`{roots[0]}` is still busy after {timeout:g} s")


def _families(roots: Iterable[Process]) -> list[psutil.Process]:
    parents = [psutil.Process(root.pid) for root in roots]
    return [member for parent in parents for member in (parent, *parent.children(recursive=True))]
