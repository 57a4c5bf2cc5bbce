"""The record in which ``kilonova check`` reports each obstacle to a switch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """One thing that a Nova deployment uses and kilonova does not support, or could not read."""

    kind: str  # option, filter, weigher, extra_spec, flavor, aggregate, device or database
    name: str
    where: str
    reason: str
