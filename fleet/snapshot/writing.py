"""Writing a snapshot so that the file is either whole and readable, or as it was."""

import contextlib
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import yaml

from ..model import Fleet, FleetError
from ..parsing.reading import read_fleet
from .copying import Snapshot


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Callable[[Snapshot], Fleet]]:
    """Yield a function that writes a snapshot to ``path``. A bad path is refused at once."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise FleetError(f"{path} is not a regular file.")
    try:
        descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=".snapshot-")  # mode 0600
    except OSError as error:
        raise FleetError(f"Cannot write {path}: {error.strerror}.") from None
    draft = Path(name)

    def write(snapshot: Snapshot) -> Fleet:
        file.write(_json(snapshot) if path.suffix.lower() == ".json" else _yaml(snapshot))
        file.flush()
        os.fsync(descriptor)
        try:
            fleet = read_fleet(draft)
        except FleetError as error:
            cause = str(error).partition(": ")[2]
            raise FleetError(f"A fleet file cannot hold this cloud: {cause}") from None
        draft.replace(target)
        return fleet

    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            yield write
    finally:
        draft.unlink(missing_ok=True)


def _json(snapshot: Snapshot) -> str:
    return json.dumps(snapshot.document, ensure_ascii=False, indent=1) + "\n"


def _yaml(snapshot: Snapshot) -> str:
    remarks = [f"# Not read: {line}\n" for line in snapshot.unread]
    remarks += [f"# Changed: {line}\n" for line in snapshot.changed]
    return "".join(remarks) + yaml.dump(
        snapshot.document,
        Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper),
        sort_keys=False,
        allow_unicode=True,
        default_flow_style=None,
        width=100,
    )
