"""Decides the allocation ratio and the reserved amount of an inventory.

A value in the configuration wins over the stored one, which wins over the initial value.
"""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ...providers import Inventory, Provider
from ...settings import Settings

LOG = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _ClassOptions:
    """The names of the options that bear on one resource class."""

    resource_class: str
    ratio: str
    reserve: str
    reserve_unit: int = 1

    def reserved(self, settings: Settings) -> int:
        """Return the configured reserve, in the unit of the resource class."""
        return math.ceil(int(getattr(settings.default, self.reserve)) / self.reserve_unit)

    def forced(self, settings: Settings) -> dict[str, tuple[str, float]]:
        """Return, by option, the field of an inventory that it sets, and the value."""
        forced: dict[str, tuple[str, float]] = {}
        if ratio := getattr(settings.default, self.ratio):
            forced[self.ratio] = "allocation_ratio", ratio
        if self.reserve in settings.default.model_fields_set:
            forced[self.reserve] = "reserved", self.reserved(settings)
        return forced


_CLASSES = (
    _ClassOptions("VCPU", "cpu_allocation_ratio", "reserved_host_cpus"),
    _ClassOptions("MEMORY_MB", "ram_allocation_ratio", "reserved_host_memory_mb"),
    _ClassOptions("DISK_GB", "disk_allocation_ratio", "reserved_host_disk_mb", reserve_unit=1024),
)


def machine_inventories(
    settings: Settings, stored: Mapping[str, Inventory], *, vcpus: int, memory_mb: int, disk_gb: int
) -> dict[str, dict[str, float]]:
    """Return a machine's CPUs, memory and disk, for ``update_inventory``. A 0 is left out."""
    inventories = {}
    for options, total in zip(_CLASSES, (vcpus, memory_mb, disk_gb), strict=True):
        if total == 0:
            continue
        fields = {
            "total": total,
            "max_unit": total,
            "reserved": options.reserved(settings),
            "allocation_ratio": getattr(settings.default, f"initial_{options.ratio}"),
        }
        if present := stored.get(options.resource_class):
            fields["reserved"] = min(present.reserved, total)
            fields["allocation_ratio"] = present.allocation_ratio
        inventories[options.resource_class] = fields | dict(options.forced(settings).values())
    return inventories


def with_stored_overrides(initial: Inventory, stored: Inventory | None) -> Inventory:
    """Keep the ratio and the reserve that an operator may have set through the API."""
    if stored is None or stored == initial:
        return initial
    reserved = min(stored.reserved, initial.total)
    return replace(initial, reserved=reserved, allocation_ratio=stored.allocation_ratio)


def configured_overrides(settings: Settings) -> dict[str, dict[str, float]]:
    """Return the fields that the configuration dictates, by resource class."""
    return {each.resource_class: dict(each.forced(settings).values()) for each in _CLASSES}


class IgnoredSettings:
    """Warns once of each ratio or reserve that has no effect. Agents may share one."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._warned: set[str] = set()

    def check(self, reported: Sequence[Provider], stored: Mapping[str, Provider]) -> None:
        """Log the warnings for one node's providers, as its driver left them."""
        for options in _CLASSES:
            for subject, warning in self._warnings(options, reported, stored):
                if subject not in self._warned:
                    self._warned.add(subject)
                    LOG.warning("%s", warning)

    def _warnings(
        self, options: _ClassOptions, reported: Sequence[Provider], stored: Mapping[str, Provider]
    ) -> Iterator[tuple[str, str]]:
        name, default = options.resource_class, self._settings.default
        node = next(provider.name for provider in reported if provider.parent_uuid is None)
        holders = [provider for provider in reported if name in provider.inventories]
        forced = options.forced(self._settings)
        for option, (field, value) in forced.items():
            setting = f"[DEFAULT] {option} = {getattr(default, option)}"
            obeying = [p for p in holders if getattr(p.inventories[name], field) == value]
            if not obeying:
                yield option, f'{setting} is ignored on "{node}": its driver does not apply it.'
            for provider in obeying:
                was = stored.get(provider.uuid, provider).inventories.get(name)
                if was and (old := getattr(was, field)) != value:
                    yield (
                        f"{option} {old}",
                        f'{setting} overrides the {field} of {old} stored for "{provider.name}". '
                        "To set it through the API, remove the option.",
                    )
        if (option := f"initial_{options.ratio}") in default.model_fields_set:
            initial = getattr(default, option)
            if all(p.inventories[name].allocation_ratio != initial for p in holders):
                why = "it applies only to new inventory, and only if the driver uses it"
                why = f"{options.ratio} is set" if options.ratio in forced else why
                yield option, f'[DEFAULT] {option} = {initial} is ignored on "{node}": {why}.'
