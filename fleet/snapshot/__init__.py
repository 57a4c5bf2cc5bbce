"""Makes a fleet file from a running cloud, with GET requests only.

Start with ``copying.take_snapshot``. ``placement`` and ``compute`` read the two APIs through
``reader``. ``trees``, ``hosts``, ``workloads`` and ``hardware`` turn the replies into the file's
entries, and ``writing`` saves the file.
"""

from .copying import Snapshot, take_snapshot
from .hardware import Hardware
from .reader import Get, Unread
from .writing import replacing

__all__ = ["Get", "Hardware", "Snapshot", "Unread", "replacing", "take_snapshot"]
