"""The whole pipeline: which rules a query meets, and in what order."""

from collections.abc import Iterator

from ..settings import Settings
from . import plugins
from .filters.base import Filter
from .filters.compute import Enabled
from .filters.groups import ServerGroupAffinityFilter, ServerGroupAntiAffinityFilter
from .filters.resources import Ceiling, Room, UnitSize
from .filters.targeting import Forced, NotIgnored, NotTried, NotTurnedDown, Requested
from .filters.traits import HasTrait, InAggregates, LacksTrait, RootTraits
from .filters.zone import InZone
from .query import Query
from .weighers.base import Weigher

_GROUP_FILTERS = (ServerGroupAffinityFilter, ServerGroupAntiAffinityFilter)


class Pipeline:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        configured = plugins.enabled_filters(settings)
        self._filters = [rule for rule in configured if not isinstance(rule, _GROUP_FILTERS)]
        self._weighers = plugins.enabled_weighers(settings)

    def filters(self, query: Query) -> list[Filter]:
        rules = (rule for rule in self._every_filter(query) if rule.applies(query))
        return [rule for rule in rules if rule.runs_on_rebuild or not query.rebuild]

    def weighers(self, query: Query) -> list[Weigher]:
        return [weigher for weigher in self._weighers if weigher.applies(query)]

    def _every_filter(self, query: Query) -> Iterator[Filter]:
        """The order changes no decision, only the refusal: a host counts for its first failure."""
        settings, request = self.settings, query.resources

        # Where the caller wants to be comes first, so that the rest speaks only of those hosts.
        for kind in (Forced, Requested, NotIgnored, NotTried, InAggregates):
            yield kind(settings)
        if query.zone:
            yield InZone(settings, query.zone)

        yield Enabled(settings)
        if not query.skip_filters:
            yield from self._filters

        if request.root_traits:
            yield RootTraits(request.root_traits)
        for demand in request.demands:
            yield from map(HasTrait, demand.traits.required)
            yield from map(LacksTrait, sorted(demand.traits.forbidden))

        # The ledger holds every claim to its group's policy, so these run whatever is configured.
        for group_filter in _GROUP_FILTERS:
            yield group_filter(settings)

        # Room comes last: a host counted here is one that would do, if only it were emptier.
        totals = request.totals()
        for name, amount in totals.items():
            if sum(name in dict(demand.resources) for demand in request.demands) == 1:
                yield UnitSize(name, amount)
            yield Room(name, amount)
        yield NotTurnedDown(settings)
        for name, limit in query.ceilings:
            yield Ceiling(name, totals.get(name, 0), limit)
