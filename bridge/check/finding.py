"""The record in which ``kilonova check`` reports what it finds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """An obstacle to a switch, or a note on something that does not stand in its way."""

    kind: str  # docs/beside-nova/bridge.md lists them
    name: str
    where: str
    reason: str
    is_note: bool = False
