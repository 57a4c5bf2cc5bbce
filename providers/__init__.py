"""The resource model: providers, what is asked of them, and how to find those that fit.

Nothing here does I/O. Read it in this order:

- ``provider``, ``host`` and ``server_group`` hold the records, and ``names`` checks their names.
- ``tree`` is the ProviderTree that a driver edits.
- ``request`` says what a consumer asks for.
- ``index`` keeps the fleet in memory as columns. Filters and weighers read it as ``Hosts``.
- ``search`` finds the allocations that meet a request.
- ``numa`` fits a guest to a node's NUMA cells and PCI devices.
- ``details`` has what only Nova knows of a node, and ``moves`` the moves that real hosts can make.

The names that this module exports are public, for drivers, filters and weighers.
"""

from .index.columns import FloatArray, Mask
from .index.hosts import Hosts
from .provider import Inventory, Provider
from .tree import ProviderTree

Figures = FloatArray
"""An older name for ``FloatArray``, which plugins may still import."""

__all__ = ["Figures", "FloatArray", "Hosts", "Inventory", "Mask", "Provider", "ProviderTree"]
