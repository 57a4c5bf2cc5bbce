"""Loading the filters and weighers that the configuration names.

The built-in ones are listed here. Any other is a plugin, which is loaded from an entry point and
wrapped so that its results are checked.
"""

import inspect
from collections.abc import Sequence
from importlib.metadata import entry_points
from typing import Any

import numpy as np

from ..objects.errors import KilonovaError
from ..providers import Hosts
from ..settings import Settings, SettingsError
from ..settings.unobeyed import retired_filters
from .filters import aggregates, capabilities, compute, groups, hints, image, load, numa, pci
from .filters.base import Compound, Filter, Reason
from .filters.json_query import JsonFilter
from .filters.metrics import MetricsFilter
from .request.query import Query
from .weighers import details, hypervisor, resources
from .weighers import groups as soft_groups
from .weighers import load as busy
from .weighers.base import Weigher
from .weighers.fragmentation import FragmentationWeigher


class PluginFailed(KilonovaError):
    """A plugin raised an error, or did not return one result for each host."""


def guarded(kind: type) -> type:
    """Return a plugin's subclass of the same name, whose results are checked."""
    is_filter = issubclass(kind, Filter)
    method, dtype = ("passes", np.bool_) if is_filter else ("weigh", np.float64)

    def checked(rule: object, hosts: Hosts, query: Query) -> Any:
        try:
            result = np.asarray(getattr(kind, method)(rule, hosts, query))
            if result.shape != (len(hosts),):
                raise ValueError(f"{len(hosts)} entries are needed, not the shape {result.shape}")
            # Dividing by a class that the node lacks gives NaN, which would spoil every score.
            result = np.nan_to_num(result.astype(np.float64), nan=0, posinf=0, neginf=0)
        except KilonovaError:
            raise
        except Exception as error:
            raise PluginFailed(f"{kind.__name__}.{method} failed: {error!r}.") from error
        return result.astype(dtype)

    members: dict[str, object] = {method: checked}
    # Unless a filter says otherwise, assume that it reads usage. A stale cached mask would let
    # through hosts that the rule forbids.
    if is_filter and not any("follows_usage" in vars(c) for c in kind.__mro__ if c is not Filter):
        members["follows_usage"] = True
    return type(kind.__name__, (kind,), members)


FILTERS: Sequence[type[Filter]] = (
    compute.AllHostsFilter,
    compute.ComputeFilter,
    capabilities.ComputeCapabilitiesFilter,
    image.ImagePropertiesFilter,
    image.IsolatedHostsFilter,
    groups.ServerGroupAffinityFilter,
    groups.ServerGroupAntiAffinityFilter,
    hints.SameHostFilter,
    hints.DifferentHostFilter,
    hints.SimpleCIDRAffinityFilter,
    JsonFilter,
    MetricsFilter,
    aggregates.AggregateInstanceExtraSpecsFilter,
    aggregates.AggregateImagePropertiesIsolation,
    aggregates.AggregateMultiTenancyIsolation,
    aggregates.AggregateTypeAffinityFilter,
    load.NumInstancesFilter,
    load.AggregateNumInstancesFilter,
    load.IoOpsFilter,
    load.AggregateIoOpsFilter,
    pci.PciPassthroughFilter,
    numa.NUMATopologyFilter,
)
WEIGHERS: Sequence[type[Weigher]] = (
    resources.RAMWeigher,
    resources.CPUWeigher,
    resources.DiskWeigher,
    busy.IoOpsWeigher,
    busy.NumInstancesWeigher,
    busy.BuildFailureWeigher,
    hypervisor.HypervisorVersionWeigher,
    hypervisor.PCIWeigher,
    hypervisor.CrossCellWeigher,
    details.MetricsWeigher,
    details.ImagePropertiesWeigher,
    soft_groups.ServerGroupSoftAffinityWeigher,
    soft_groups.ServerGroupSoftAntiAffinityWeigher,
)
# These are not Nova's, so ``all_weighers`` leaves them out.
OPTIONAL_WEIGHERS: Sequence[type[Weigher]] = (FragmentationWeigher,)


def enabled_filters(settings: Settings) -> list[Filter]:
    """Return the filters that ``enabled_filters`` names, or raise SettingsError."""
    loader = _PluginLoader(settings, "enabled_filters", "kilonova.filters", Filter, FILTERS)
    names = settings.filter_scheduler.enabled_filters
    unneeded = retired_filters(settings)
    kinds = dict.fromkeys(loader.find(name) for name in names if name not in unneeded)
    return [loader.make(kind) for kind in kinds]


def enabled_weighers(settings: Settings) -> list[Weigher]:
    """Return the weighers that ``weight_classes`` names, or raise SettingsError."""
    ours = (*WEIGHERS, *OPTIONAL_WEIGHERS)
    loader = _PluginLoader(settings, "weight_classes", "kilonova.weighers", Weigher, ours)
    kinds: list[type[Weigher]] = []
    for name in settings.filter_scheduler.weight_classes:
        is_all = name in ("all_weighers", "nova.scheduler.weights.all_weighers")
        kinds += WEIGHERS if is_all else [loader.find(name)]
    return [loader.make(kind) for kind in dict.fromkeys(kinds)]


def is_enabled(settings: Settings, kind: type[Filter]) -> bool:
    return kind.__name__ in map(_our_name, settings.filter_scheduler.enabled_filters)


def is_plugin(rule: object) -> bool:
    """Say whether a filter or weigher comes from outside kilonova."""
    return type(rule) not in (*FILTERS, *WEIGHERS, *OPTIONAL_WEIGHERS)


def _our_name(path: str) -> str | None:
    """Return the built-in class name that a bare name or one of Nova's paths stands for."""
    module, _, name = path.rpartition(".")
    return name if not module or module.startswith("nova.scheduler.") else None


class _PluginLoader:
    """Finds and instantiates the classes that one option may name."""

    def __init__(
        self, settings: Settings, option: str, group: str, base: type, ours: Sequence[type]
    ) -> None:
        where = settings.origin("filter_scheduler", option) or "[filter_scheduler]"
        self._where = f"{where}: {option}"
        self._settings, self._group, self._base = settings, group, base
        self._ours = {kind.__name__: kind for kind in ours}

    def find(self, path: str) -> Any:
        """Look up a name, or the last part of a dotted path."""
        name = path.rpartition(".")[2]
        if _our_name(path) in self._ours:
            return self._ours[name]
        installed = entry_points(group=self._group)
        if name not in installed.names:
            raise SettingsError(
                f"{self._where} names {path}, which kilonova does not have. "
                f"It has {', '.join(sorted({*self._ours, *installed.names}))}. "
                f"Your own are loaded from the entry point group {self._group}."
            )
        problem = f"{self._where} names {path}, whose entry point {installed[name].value}"
        try:
            kind = installed[name].load()
        except Exception as error:
            raise SettingsError(f"{problem} did not load: {error!r}.") from error
        if defect := self._defect(kind):
            raise SettingsError(f"{problem} {defect}.")
        return kind

    def make(self, kind: type) -> Any:
        if kind in self._ours.values():
            return kind(self._settings)
        try:
            return guarded(kind)(self._settings)
        except Exception as error:
            problem = f"{self._where} names {kind.__name__}, which did not start: {error!r}."
            raise SettingsError(problem) from error

    def _defect(self, kind: Any) -> str | None:
        if not (isinstance(kind, type) and issubclass(kind, self._base)):
            return f"is not a subclass of kilonova.scheduler.{self._base.__name__}"
        if inspect.isabstract(kind):
            return f"does not define {', '.join(sorted(vars(kind)['__abstractmethods__']))}"
        needs_reason = issubclass(kind, Filter) and not issubclass(kind, Compound)
        if needs_reason and not isinstance(getattr(kind, "reason", None), Reason):
            return "has no reason, which is a kilonova.scheduler.Reason"
        return None
