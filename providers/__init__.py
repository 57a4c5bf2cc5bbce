"""Providers, their trees, and the columnar index over them. Nothing here does I/O."""

from .index.columns import Figures, Mask
from .index.hosts import Hosts
from .inventory import Inventory
from .provider import Provider
from .tree import ProviderTree

__all__ = ["Figures", "Hosts", "Inventory", "Mask", "Provider", "ProviderTree"]
