"""The filters and weighers that the configuration names."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from ..settings import Settings, SettingsError
from .filters.base import Filter
from .filters.capabilities import ComputeCapabilitiesFilter
from .filters.compute import ComputeFilter
from .filters.groups import ServerGroupAffinityFilter, ServerGroupAntiAffinityFilter
from .filters.image import ImagePropertiesFilter
from .weighers.base import Weigher
from .weighers.resources import CPUWeigher, DiskWeigher, RAMWeigher

P = TypeVar("P")

_FILTERS = (
    ComputeFilter,
    ComputeCapabilitiesFilter,
    ImagePropertiesFilter,
    ServerGroupAffinityFilter,
    ServerGroupAntiAffinityFilter,
)
_WEIGHERS = (RAMWeigher, CPUWeigher, DiskWeigher)


def enabled_filters(settings: Settings) -> list[Filter]:
    known: dict[str, type[Filter]] = {kind.__name__: kind for kind in _FILTERS}
    names = settings.filter_scheduler.enabled_filters
    return [kind(settings) for kind in _look_up(settings, "enabled_filters", names, known)]


def enabled_weighers(settings: Settings) -> list[Weigher]:
    known: dict[str, type[Weigher]] = {kind.__name__: kind for kind in _WEIGHERS}
    names = [path.rpartition(".")[2] for path in settings.filter_scheduler.weight_classes]
    if "all_weighers" in names:
        names = list(known)
    return [kind(settings) for kind in _look_up(settings, "weight_classes", names, known)]


def _look_up(
    settings: Settings, option: str, names: Iterable[str], known: Mapping[str, P]
) -> list[P]:
    for name in names:
        if name not in known:
            where = settings.origin("filter_scheduler", option) or "[filter_scheduler]"
            raise SettingsError(
                f"{where}: {option} names {name}, which kilonova does not have. "
                f"It has {', '.join(sorted(known))}."
            )
    return [known[name] for name in dict.fromkeys(names)]
