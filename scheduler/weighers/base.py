"""What a weigher is."""

import abc

from ...providers import Figures, Hosts
from ...settings import Settings
from ..query import Query


class Weigher(abc.ABC):
    """One figure for every host, of which more is better.

    As in Nova, the figures of the acceptable hosts are scaled to run from 0 to 1, and then
    multiplied. A host's score is the sum over the weighers.
    """

    floor: float | None = None  # the figure that scales to 0. Unset, it is the lowest one

    def __init__(self, settings: Settings) -> None:
        self.options = settings.filter_scheduler

    def applies(self, query: Query) -> bool:
        """Say whether this weigher could tell any two hosts apart for the query."""
        return True

    def multiplier(self, hosts: Hosts) -> Figures | float:
        return 1.0

    @abc.abstractmethod
    def weigh(self, hosts: Hosts, query: Query) -> Figures:
        """Return each host's figure. It may depend on that host's usage, but on no other's."""
