"""A driver with no hypervisor, for simulated hosts and tests. Start with ``driver``."""

from .driver import FakeDriver

__all__ = ["FakeDriver"]
