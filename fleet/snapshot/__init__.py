"""A fleet file from a running cloud, by reads alone."""

from .copying import Snapshot, take_snapshot
from .reader import Get, Unread
from .writing import replacing

__all__ = ["Get", "Snapshot", "Unread", "replacing", "take_snapshot"]
