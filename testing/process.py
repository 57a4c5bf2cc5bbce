"""A child process whose output goes to a file."""

import contextlib
import os
import re
import shlex
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from signal import SIGCONT, SIGTERM
from typing import Any

import psutil

from .waiting import POLL_INTERVAL, TIMEOUT


class Process:
    """A child process that starts at once, and writes all its output to ``log``."""

    def __init__(
        self,
        command: Sequence[object],
        log: Path,
        env: Mapping[str, str] | None = None,
        **popen_options: Any,
    ) -> None:
        self.command = [str(word) for word in command]
        self.log = log
        with log.open("wb") as output:
            self._child = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                # Away from the checkout, whose folders would be importable under bare names.
                cwd=log.parent,
                env={**os.environ, **(env or {})},
                start_new_session=True,
                **popen_options,
            )
        self.pid = self._child.pid

    def __str__(self) -> str:
        return shlex.join(self.command)

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def output(self) -> str:
        """Return everything written to stdout and stderr so far."""
        return self.log.read_text(errors="replace")

    def wait_for(self, text: str | re.Pattern[str], timeout: float = TIMEOUT) -> str:
        """Return the output once it holds the text. Fails at once if the process has ended."""
        pattern = re.compile(re.escape(text)) if isinstance(text, str) else text
        deadline = time.monotonic() + timeout
        while True:
            # Asked first, so that a process's last words are still read.
            running = self.running
            if pattern.search(output := self.output()):
                return output
            if not running or time.monotonic() > deadline:
                fate = f"ran for {timeout:g} s" if running else f"exited with {self.wait()}"
                raise AssertionError(f"`{self}` {fate} without printing {text!r}:\n{output}")
            time.sleep(POLL_INTERVAL)

    def signal(self, number: int) -> None:
        self._child.send_signal(number)

    def wait(self, timeout: float = TIMEOUT) -> int:
        return self._child.wait(timeout)

    def stop(self, timeout: float = 30, using: int = SIGTERM) -> int:
        """Send SIGTERM and return the exit code. A process that ignores it is killed."""
        descendants = self._descendants()
        self.signal(using)
        self.signal(SIGCONT)  # a test may have frozen it
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.wait(timeout)
        return self._kill_with(descendants)

    def kill(self) -> int:
        """End the process and its descendants with SIGKILL, as a power cut would."""
        return self._kill_with(self._descendants())

    def _kill_with(self, descendants: list[psutil.Process]) -> int:
        self._child.kill()
        for descendant in descendants:
            with contextlib.suppress(psutil.NoSuchProcess):
                descendant.kill()  # psutil refuses if the pid has been reused
        return self.wait()

    def _descendants(self) -> list[psutil.Process]:
        if self.running:
            with contextlib.suppress(psutil.NoSuchProcess):
                return psutil.Process(self.pid).children(recursive=True)
        return []
