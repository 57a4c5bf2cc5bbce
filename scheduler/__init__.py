"""``select_destinations``: from a request to claimed hosts. Filters and weighers plug in here."""

from .filters.base import Filter, Reason
from .request.query import Query
from .weighers.base import Weigher

__all__ = ["Filter", "Query", "Reason", "Weigher"]
