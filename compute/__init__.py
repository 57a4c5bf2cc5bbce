"""The compute agent, and the contract that its drivers keep."""

from .driver import ComputeDriver, Guest

__all__ = ["ComputeDriver", "Guest"]
