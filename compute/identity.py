"""The UUID by which an agent is known, whatever its machine is called."""

import os
import uuid
from pathlib import Path

from ..objects.errors import KilonovaError


def stored_identity(state_path: Path) -> str:
    """Read the file ``compute_id``, making it on the first start."""
    path = state_path / "compute_id"
    if not path.exists():
        state_path.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".new")
        with draft.open("w") as file:
            file.write(f"{uuid.uuid4()}\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    try:
        return str(uuid.UUID(path.read_text(encoding="utf-8-sig").strip()))
    except ValueError:
        raise KilonovaError(f"{path} must hold this agent's UUID, and nothing else.") from None
