"""Which filters and weighers apply to a query, and in what order."""

import copy
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ..providers.numa.devices import DeviceRequest
from ..providers.numa.flavors import HYPERTHREADING
from ..providers.numa.topology import PendingNumaClaim
from ..providers.request.model import ResourceRequest
from ..settings import Settings
from . import plugins
from .filters.base import Compound, Filter
from .filters.cells import CellEnabled, CellReachable
from .filters.compute import Enabled
from .filters.groups import ServerGroupAffinityFilter, ServerGroupAntiAffinityFilter
from .filters.numa import HasTopology, OrSharedCpus
from .filters.pci import PciPassthroughFilter
from .filters.prefilters import enabled_prefilters
from .filters.resources import CapacityFilter, UnitSize, WithinLimit
from .filters.segments import OnSegments
from .filters.targeting import Forced, InZone, NotIgnored, NotTried, NotTurnedDown, Requested
from .filters.traits import (
    HasTrait,
    InAggregates,
    LacksTrait,
    NodeHasNewerTrait,
    NodeHasTrait,
    NodeLacksTrait,
)
from .request import numa, pci
from .request.query import Query
from .weighers.base import Weigher
from .weighers.fragmentation import FragmentationWeigher

# The ledger holds every claim to its group's policy and to the devices that exist, so these run
# whatever is configured.
_BINDING = (ServerGroupAffinityFilter, ServerGroupAntiAffinityFilter, PciPassthroughFilter)


class Pipeline:
    """The configured filters and weighers, together with the filters that always run."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        configured = plugins.enabled_filters(settings)
        self._filters = [rule for rule in configured if type(rule) not in _BINDING]
        self._prefilters = enabled_prefilters(settings)
        self._weighers = plugins.enabled_weighers(settings)
        self.fragmentation = next(
            (each for each in self._weighers if isinstance(each, FragmentationWeigher)), None
        )
        reads = {name for rule in (*configured, *self._prefilters) for name in rule.reads}
        self.has_plugins = any(map(plugins.is_plugin, (*configured, *self._weighers)))
        # A plugin that forgot to say what it reads would hand one project's hosts to another.
        if self.has_plugins:
            reads = {"project_id", "image_id", "hints"}
        self._reads = sorted(reads)
        self._first: Sequence[Filter] = ()

    def adjusted(self, first: Sequence[Filter], without: type[Filter]) -> "Pipeline":
        """Return a pipeline for diagnostics, with more filters at its start and one left out."""
        other = copy.copy(self)
        other._first = first
        other._filters = [rule for rule in self._filters if not isinstance(rule, without)]
        return other

    def expect(self, queries: Iterable[Query]) -> None:
        """Name sizes that may be asked for, to the weigher that keeps room for them."""
        if self.fragmentation:
            self.fragmentation.expect(queries)

    def keyed(self, query: Query) -> Query:
        """Return the query as a cache key, with the project, image and hints that rules read."""
        if not self._reads:
            return query
        hints = tuple(query.hints.items())
        read = (hints if name == "hints" else getattr(query, name) for name in self._reads)
        return replace(query, identity=tuple(read))

    def devices(self, query: Query) -> tuple[DeviceRequest, ...]:
        """Return the query's PCI requests, with its aliases resolved."""
        return pci.requests_of(query, self.settings)

    def pending_claim(self, query: Query) -> PendingNumaClaim | None:
        """Return what the query takes of a node's NUMA cells and device pools, if anything."""
        return numa.pending_claim_of(query, self.settings)

    def requests(self, query: Query) -> tuple[ResourceRequest, ...]:
        """Return what the query may claim on a node, with the first choice first."""
        fallback = query.fallback and numa.fallback_of(query, self.settings)
        return (query.resources, fallback) if fallback else (query.resources,)

    def filters(self, query: Query) -> list[Filter]:
        """Return the filters that apply to a query, with compound ones split into their parts."""
        rules: list[Filter] = []
        for rule in self._every_filter(query):
            if rule.applies(query):
                rules += rule.parts(query) if isinstance(rule, Compound) else [rule]
        if fallback := query.fallback and numa.fallback_of(query, self.settings):
            rules = _allowing(fallback, rules)
        return [rule for rule in rules if rule.runs_on_rebuild or not query.rebuild]

    def weighers(self, query: Query) -> list[Weigher]:
        return [weigher for weigher in self._weighers if weigher.applies(query)]

    def _every_filter(self, query: Query) -> Iterator[Filter]:
        """Yield every filter in order.

        The order changes no decision. It shapes a refusal, which counts a host for its first
        failure.
        """
        settings, request = self.settings, query.resources

        # The caller's choice of hosts comes first, so that later reasons concern only those hosts.
        yield from self._first
        for kind in (Forced, Requested, NotIgnored, NotTried, InAggregates, OnSegments):
            yield kind(settings)
        if query.zone:
            yield InZone(settings, query.zone)

        yield CellEnabled(settings)
        yield CellReachable(settings)
        yield Enabled(settings)
        yield from self._prefilters
        if not query.skip_filters:
            yield from self._filters
        yield HasTopology(settings)

        yield from map(NodeHasTrait, request.root_traits.required)
        yield from map(NodeHasNewerTrait, request.root_traits.newer)
        yield from map(NodeLacksTrait, sorted(request.root_traits.forbidden))
        for group in request.groups:
            yield from map(HasTrait, group.traits.required)
            yield from map(LacksTrait, sorted(group.traits.forbidden))

        for binding in _BINDING:
            yield binding(settings)

        # Capacity comes last: a host counted here is one that would do, if only it were emptier.
        totals = request.totals()
        askers = Counter(name for group in request.groups for name, _ in group.resources)
        for name, amount in totals.items():
            if askers[name] == 1:
                yield UnitSize(name, amount)
            yield CapacityFilter(name, amount)
        yield NotTurnedDown(settings)
        for name, limit in query.ceilings:
            yield WithinLimit(name, totals.get(name, 0), limit)


def _allowing(fallback: ResourceRequest, rules: Sequence[Filter]) -> list[Filter]:
    """Waive the rules that came with the PCPU, on hosts that have the fallback's VCPU."""
    amount = fallback.totals()["VCPU"]
    instead = UnitSize("VCPU", amount), CapacityFilter("VCPU", amount)

    def is_waived(rule: Filter) -> bool:
        if isinstance(rule, HasTrait):
            return rule.any_of == {HYPERTHREADING}
        if isinstance(rule, LacksTrait):
            return rule.trait == HYPERTHREADING
        return isinstance(rule, UnitSize | CapacityFilter) and rule.name == "PCPU"

    return [OrSharedCpus(rule, instead) if is_waived(rule) else rule for rule in rules]
