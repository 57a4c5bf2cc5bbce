"""What the private servers share: a folder, a port and one process to stop."""

import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from .process import Process

HOST = "127.0.0.1"
USER = "kilonova"


class MissingProgram(Exception):
    """A program that the harness runs is not installed."""


def find_program(name: str, package: str, folders: Iterable[object] = ()) -> Path:
    """Return the path of a program in the given folders, or else on PATH."""
    search_path = os.pathsep.join([*map(str, folders), *os.get_exec_path()])
    if found := shutil.which(name, path=search_path):
        return Path(found)
    raise MissingProgram(f"{name} was not found: install the package {package}")


def free_port() -> int:
    """Return an unused loopback port.

    It lies below the kernel's ephemeral range, so that no outgoing connection takes it while a
    server restarts.
    """
    for port in random.SystemRandom().sample(range(10_000, 25_000), 100):
        with socket.socket() as probe:
            try:
                probe.bind((HOST, port))
            except OSError:
                continue
        return port
    raise OSError("found no free loopback port")


def run(
    command: Sequence[object], env: Mapping[str, str] | None = None, **popen_options: Any
) -> str:
    """Run a tool to its end and return its stdout. A failure shows all that it printed."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        **popen_options,
    )
    if done.returncode:
        raise RuntimeError(f"{words[0]} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return str(done.stdout)


class PrivateServer(ABC):
    """A server that runs inside a `with` block, and keeps its port and data across restarts."""

    stop_signal = signal.SIGTERM
    ready_text: str
    folder: Path

    def __init__(self) -> None:
        self.port = free_port()
        self.password = os.urandom(12).hex()
        self._process: Process | None = None

    @abstractmethod
    def _prepare(self) -> None:
        """Fill the empty folder."""

    @abstractmethod
    def _launch(self, log: Path) -> Process: ...

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix=f"kilonova-{type(self).__name__.lower()}-"))
        try:
            self._prepare()
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def process(self) -> Process:
        assert self._process, "the server has never been started"
        return self._process

    def start(self) -> None:
        """Return once the server accepts clients. Does nothing if it already runs."""
        if not (self._process and self._process.running):
            self._process = self._launch(self.folder / "server.log")
            self._process.wait_for(self.ready_text, timeout=150)

    def stop(self) -> None:
        if self._process:
            self._process.stop(using=self.stop_signal)

    def restart(self) -> None:
        self.stop()
        self.start()

    def close(self) -> None:
        """Stop for good, and delete the data."""
        try:
            self.stop()
        finally:
            shutil.rmtree(self.folder, ignore_errors=True)
