"""The file that keeps a fake host's guests across restarts of its agent."""

import time
from pathlib import Path
from typing import Literal

State = Literal["running", "stopped", "gone"]


class StateFile:
    """A log of the state changes of guests.

    Each line has a time, a guest and its new state, so a test can see what ran when.
    """

    def __init__(self, path: Path) -> None:
        self._path = path

    def replay(self) -> tuple[set[str], set[str]]:
        """Return the guests, and those of them that are stopped. A partial line is skipped."""
        text = self._path.read_text(errors="replace") if self._path.exists() else ""
        lines = (line.split() for line in text.splitlines())
        latest = {words[1]: words[2] for words in lines if len(words) == 3}
        stopped = {uuid for uuid, state in latest.items() if state == "stopped"}
        return stopped | {uuid for uuid, state in latest.items() if state == "running"}, stopped

    def record(self, uuid: str, state: State) -> None:
        with self._path.open("a") as file:
            file.write(f"{time.time():.6f} {uuid} {state}\n")
