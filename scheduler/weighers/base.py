"""The base class of weighers."""

import abc

from ...providers import FloatArray, Hosts
from ...settings import Settings
from ..filters.overrides import per_aggregate
from ..request.query import Query


class Weigher(abc.ABC):
    """Gives every host a weight, of which more is better.

    As in Nova, the weights of the acceptable hosts are scaled to run from 0 to 1, and then
    multiplied. A host's score is the sum over the weighers.
    """

    floor: float | None = None  # the weight that scales to 0. Unset, it is the lowest one
    # Clear this if neither claims nor picks can change a weight. It is then worked out only once.
    follows_usage = True
    option: str | None = None  # the multiplier's name, in the settings and in aggregates' metadata

    def __init__(self, settings: Settings) -> None:
        self.options = settings.filter_scheduler

    def applies(self, query: Query) -> bool:
        """Say whether this weigher could tell any two hosts apart for the query."""
        return True

    def multiplier(self, hosts: Hosts) -> FloatArray | float:
        """Return the multiplier, for all hosts or for each.

        With 0 for every host, the weigher is not run until the fleet itself changes.
        """
        if self.option is None:
            return 1.0
        return per_aggregate(hosts, self.option, getattr(self.options, self.option, 1.0))

    @abc.abstractmethod
    def weigh(self, hosts: Hosts, query: Query) -> FloatArray:
        """Return each host's weight. It may depend on that host's usage, but on no other's."""
