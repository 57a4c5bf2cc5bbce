"""Queue names that survive a restart, for ``use_queue_manager``."""

import fcntl
import itertools
import os
import tempfile
from pathlib import Path
from urllib.parse import quote


class QueueNames:
    """Hands out ``host:process:number``, with the lowest number that no live process holds."""

    def __init__(self, host: str, process: str) -> None:
        self._prefix = f"{host}:{process}"
        self._locks: list[int] = []

    def take(self) -> str:
        # A service manager may give each service a /tmp of its own, but /dev/shm is shared.
        shared = Path("/dev/shm")
        folder = shared if os.access(shared, os.W_OK) else Path(tempfile.gettempdir())
        names = (f"{self._prefix}:{number}" for number in itertools.count(1))
        return next(n for n in names if self._lock(folder / f"kilonova-{quote(n, safe='')}"))

    def release(self) -> None:
        while self._locks:
            os.close(self._locks.pop())

    def _lock(self, path: Path) -> bool:
        try:
            descriptor = os.open(path, os.O_CREAT | os.O_RDONLY | os.O_NOFOLLOW, 0o600)
        except OSError:
            if os.path.lexists(path):  # another user's
                return False
            raise
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return False
        self._locks.append(descriptor)
        return True
