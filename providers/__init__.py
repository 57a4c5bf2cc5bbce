"""Providers, their trees, and the columnar index over them. Nothing here does I/O."""

from .index.columns import FloatArray, Mask
from .index.hosts import Hosts
from .provider import Inventory, Provider
from .tree import ProviderTree

Figures = FloatArray
"""An older name for ``FloatArray``, which plugins may still import."""

__all__ = ["Figures", "FloatArray", "Hosts", "Inventory", "Mask", "Provider", "ProviderTree"]
