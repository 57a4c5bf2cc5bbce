"""The compute agent, which runs on each host, and the interface that its drivers implement.

Start with ``agent.serve_agent``, which assembles an agent. ``manager`` handles the RPC calls that
build, move and destroy guests, and ``tracker`` reports the host's provider trees. Both call a
``driver.ComputeDriver``; ours are in ``drivers``. This module exports what a driver needs.
"""

from ..objects.messages.servers import Task
from ..providers.details import Details
from ..providers.numa.cells import HostCell, HugePages
from ..providers.numa.devices import DevicePool
from ..providers.numa.pinning import PinnedCell, Pinning
from .driver import ComputeDriver, Guest
from .tracker.inventories import machine_inventories
from .tracker.reshape import ReshapeNeeded

__all__ = [
    "ComputeDriver",
    "Details",
    "DevicePool",
    "Guest",
    "HostCell",
    "HugePages",
    "PinnedCell",
    "Pinning",
    "ReshapeNeeded",
    "Task",
    "machine_inventories",
]
