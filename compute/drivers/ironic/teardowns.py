"""Which node each unfinished teardown is on.

Ironic clears a node's ``instance_uuid`` even when its teardown fails, so the node can no longer be
found by its guest. The notes are files, so that a restart does not turn a failure into a success.
"""

from pathlib import Path
from urllib.parse import quote


class Teardowns:
    """A folder with a file for each guest whose teardown was asked for, and has not succeeded."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def begin(self, guest_uuid: str, node_uuid: str) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        self._note(guest_uuid).write_text(node_uuid)

    def node_of(self, guest_uuid: str) -> str | None:
        note = self._note(guest_uuid)
        return (note.read_text() or None) if note.exists() else None

    def end(self, guest_uuid: str) -> None:
        self._note(guest_uuid).unlink(missing_ok=True)

    def _note(self, guest_uuid: str) -> Path:
        return self._folder / f"{quote(guest_uuid, safe='')}.node"
