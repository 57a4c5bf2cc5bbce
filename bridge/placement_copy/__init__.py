"""Copying everything in a stock Placement's database into the store, and back.

Start with ``copying.py``. ``sides.py`` puts both databases behind one interface, and
``comparing.py`` finds what differs between them. ``following.py`` keeps a copy current.
"""

from .copying import Outcome, Report, copy
from .differences import Difference, DifferenceKind
from .sides import OurSide, Side, StockSide

__all__ = [
    "Difference",
    "DifferenceKind",
    "OurSide",
    "Outcome",
    "Report",
    "Side",
    "StockSide",
    "copy",
]
