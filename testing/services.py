"""kilonova's commands, run as the processes that an operator would start."""

import configparser
import itertools
import os
import re
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from .process import Process
from .waiting import TIMEOUT

KILONOVA = (sys.executable, "-P", "-m", "kilonova.cli")
READY = re.compile(r"^ready", re.MULTILINE)


class Logged(ABC):
    """Something whose logs the pytest plugin shows, if a test that has it as a fixture fails."""

    @abstractmethod
    def logs(self) -> list[tuple[str, str]]:
        """Return the command and the output of each process that was started."""


class Services(Logged):
    """Runs kilonova's commands in a folder, and ends those that outlast the `with` block."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.processes: list[Process] = []
        self._numbers = itertools.count(1)

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        return self

    def __exit__(self, *exception: object) -> None:
        for process in self.processes:
            process.kill()

    def logs(self) -> list[tuple[str, str]]:
        return [(str(process), process.output()) for process in self.processes]

    def config(self, **sections: Mapping[str, object]) -> Path:
        """Write a new INI file: `config(DEFAULT={"host": "a"}, database={"connection": url})`."""
        parser = configparser.ConfigParser(interpolation=None)
        parser.read_dict(sections)
        path = self.folder / f"kilonova-{next(self._numbers)}.conf"
        with path.open("w") as file:
            parser.write(file)
        return path

    def start(
        self,
        *argv: object,
        wait: bool = True,
        env: Mapping[str, str] | None = None,
        timeout: float = TIMEOUT,
    ) -> Process:
        """Start `kilonova ARGV...`, and by default wait for its `ready` line."""
        log = self.folder / f"kilonova-{next(self._numbers)}.log"
        process = Process([*KILONOVA, *argv], log, env)
        self.processes.append(process)
        if wait:
            process.wait_for(READY, timeout)
        return process

    def run(
        self, *argv: object, env: Mapping[str, str] | None = None, timeout: float = 2 * TIMEOUT
    ) -> subprocess.CompletedProcess[str]:
        """Run `kilonova ARGV...` to its end. The exit code is the caller's to check."""
        return subprocess.run(
            [*KILONOVA, *map(str, argv)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            cwd=self.folder,
            env={**os.environ, **(env or {})},
            timeout=timeout,
        )


def all_ready(*processes: Process) -> tuple[Process, ...]:
    """Wait for services that were started side by side, and return them."""
    for process in processes:
        process.wait_for(READY)
    return processes
