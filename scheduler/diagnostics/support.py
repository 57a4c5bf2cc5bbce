"""What the scheduler would refuse inside a Nova deployment, found by trying its own rules."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ...objects import Flavor, ImageMeta, RequestGroup, RequestSpec, read_spec
from ...objects.errors import KilonovaError
from ...providers.request.model import ResourceRequest
from ...settings import Settings, SettingsError
from .. import plugins
from ..filters.capabilities import Capability
from ..pipeline import Pipeline
from ..request.from_spec import query_for

_NOBODY = "00000000-0000-0000-0000-000000000000"
# No image is at hand, so this one has all that any flavor can need of one.
_IMAGE = {"hw_firmware_type": "uefi", "hw_firmware_stateless": "true", "hw_video_model": "none"}
_LOADERS = {"enabled_filters": plugins.enabled_filters, "weight_classes": plugins.enabled_weighers}


def lacking(settings: Settings, option: str) -> dict[str, str]:
    """Return the names in ``enabled_filters`` or ``weight_classes`` that fail to load, and why."""
    faults = {}
    for name in getattr(settings.filter_scheduler, option):
        try:
            _LOADERS[option](_with(settings, option, (name,)))
        except SettingsError as error:
            faults[name] = str(error)
    return faults


def ignores_aggregate_key(key: str) -> bool:
    """Say whether a metadata key sets the multiplier of a weigher that kilonova lacks."""
    return key.endswith("_weight_multiplier") and all(w.option != key for w in plugins.WEIGHERS)


class FlavorTrial:
    """Tries flavors against the pipeline, to find the extra specs that would be refused."""

    def __init__(self, settings: Settings) -> None:
        for option in _LOADERS:
            faults = lacking(settings, option)
            names = getattr(settings.filter_scheduler, option)
            settings = _with(settings, option, tuple(n for n in names if n not in faults))
        self._pipeline = Pipeline(settings)
        self._image = ImageMeta.from_glance({"properties": _IMAGE})

    def faults(
        self, sizes: Mapping[str, int], extra_specs: Mapping[str, str]
    ) -> Iterator[tuple[str | None, str]]:
        """Yield each refusal, with the extra spec that brings it about if one does.

        The scheduler stops at the first, so that extra spec is taken out to reach the next.
        """
        specs = dict(extra_specs)
        while refusal := self._refusal(sizes, specs):
            without = {key: {k: v for k, v in specs.items() if k != key} for key in sorted(specs)}
            blamed = (key for key, rest in without.items() if self._refusal(sizes, rest) != refusal)
            yield (key := next(blamed, None)), refusal
            if key is None:
                return
            specs = without[key]

    def request(self, sizes: Mapping[str, int], specs: dict[str, str]) -> ResourceRequest | None:
        """Return what a flavor needs with the plainest image that suits it, or None if refused."""
        for image in (ImageMeta.from_glance({"properties": {}}), self._image):
            spec = self._as_nova_asks(sizes, specs)
            spec.image = image
            with contextlib.suppress(KilonovaError, ValueError):
                return query_for(read_spec(spec.obj_to_primitive())).resources
        return None

    def _refusal(self, sizes: Mapping[str, int], specs: dict[str, str]) -> str | None:
        try:
            query = query_for(read_spec(self._as_nova_asks(sizes, specs).obj_to_primitive()))
            if self._pipeline.settings.filter_scheduler.pci_in_placement:
                query = replace(query, pci_aliases=())  # Nova sends those as request groups
            rules = self._pipeline.filters(query)
        except (KilonovaError, ValueError) as error:
            return str(getattr(error, "reason", error))
        for rule in rules:
            if isinstance(rule, Capability) and not rule.is_kept:
                return f"kilonova does not know the capability {rule.name[:80]!r} of Nova's hosts."
        return None

    def _as_nova_asks(self, sizes: Mapping[str, int], specs: dict[str, str]) -> RequestSpec:
        spec = RequestSpec.for_build(
            instance_uuid=_NOBODY,
            flavor=Flavor(name="tried", extra_specs=specs, **sizes),
            image=self._image,
            project_id=_NOBODY,
            user_id=_NOBODY,
        )
        if "accel:device_profile" in specs:
            spec.requested_resources = [RequestGroup(resources={"FPGA": 1})]
        return spec


def _with(settings: Settings, option: str, names: tuple[str, ...]) -> Settings:
    section = settings.filter_scheduler.model_copy(update={option: names})
    return settings.model_copy(update={"filter_scheduler": section})
