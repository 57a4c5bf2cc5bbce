"""Copying everything in a stock Placement's database into the store, and back."""

from .copying import Outcome, Report, copy
from .differences import Change, Difference
from .sides import OurSide, Side, StockSide

__all__ = ["Change", "Difference", "OurSide", "Outcome", "Report", "Side", "StockSide", "copy"]
