"""The compute agent, and the contract that its drivers keep."""

from .driver import ComputeDriver, Guest
from .tracker.inventories import machine_inventories
from .tracker.reshape import ReshapeNeeded

__all__ = ["ComputeDriver", "Guest", "ReshapeNeeded", "machine_inventories"]
