"""The PCI devices that a request asks for, with its flavor's aliases resolved."""

import functools
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol, cast, get_args

from ...objects.errors import InvalidRequest
from ...objects.spec_view import FlavorView, ImageView, PciRequestView, SpecView
from ..names import standard_classes
from .devices import DevicePolicy, DeviceRequest, DeviceSpec

MAX_PCI_REQUESTS = 128

_ALIAS = re.compile(r"([^:]+):\s*([0-9]{1,9})\s*")


class ConfiguredAlias(Protocol):
    """One entry of ``[pci] alias``, as the settings hold it."""

    @property
    def name(self) -> str: ...

    @property
    def numa_policy(self) -> str | None: ...

    def model_dump(self, *, exclude_none: bool, exclude: set[str]) -> dict[str, Any]: ...


def devices_of(
    spec: SpecView, aliases: Sequence[ConfiguredAlias], by_class: bool
) -> tuple[DeviceRequest, ...]:
    """Return the devices of one of our own servers. An unknown alias stands for any device."""
    policy, named = policy_of(spec.flavor, spec.image), aliases_named(spec.flavor)
    names = {alias.name for alias in aliases}
    sent = [replace(request, request_id=None) for request in spec.pci_requests]
    sent += [PciRequestView(n, ((),), name, policy, None) for name, n in named if name not in names]
    known = tuple(each for each in named if each[0] in names)
    return resolved(tuple(sent), known, policy, aliases, by_class)


def check_aliases(flavor: FlavorView, aliases: Sequence[ConfiguredAlias]) -> None:
    """Raise InvalidRequest unless each alias that a flavor names is one of these."""
    resolved((), aliases_named(flavor), None, aliases, False)


def aliases_named(flavor: FlavorView) -> tuple[tuple[str, int], ...]:
    """Return each alias that a flavor names, with its count."""
    if (listed := dict(flavor.extra_specs).get("pci_passthrough:alias")) is None:
        return ()
    items = [_ALIAS.fullmatch(item) for item in listed.split(",", MAX_PCI_REQUESTS)]
    if len(items) > MAX_PCI_REQUESTS or not all(items):
        raise InvalidRequest(
            f"The extra spec 'pci_passthrough:alias' must be up to {MAX_PCI_REQUESTS} of "
            f"NAME:COUNT, with commas between, not {listed[:64]!r}."
        )
    return tuple((item[1].strip(), int(item[2])) for item in items if item)


def policy_of(flavor: FlavorView, image: ImageView | None) -> str | None:
    """Return the PCI NUMA affinity policy that a flavor or an image states, if one does."""
    of_flavor = dict(flavor.extra_specs).get("hw:pci_numa_affinity_policy")
    of_image = dict(image.properties).get("hw_pci_numa_affinity_policy") if image else None
    if of_flavor and of_image and of_flavor != of_image:
        raise InvalidRequest(
            f"The flavor's hw:pci_numa_affinity_policy is {of_flavor[:64]!r}, "
            f"but the image's is {of_image!r}."
        )
    if (policy := of_flavor or of_image) and policy not in get_args(DevicePolicy):
        raise InvalidRequest(
            f"The extra spec 'hw:pci_numa_affinity_policy' must be one of "
            f"{', '.join(get_args(DevicePolicy))}, not {str(policy)[:64]!r}."
        )
    return str(policy) if policy else None


@functools.lru_cache(maxsize=1024)
def resolved(
    sent: Sequence[PciRequestView],
    named: Sequence[tuple[str, int]],
    policy: str | None,
    aliases: Sequence[ConfiguredAlias],
    by_class: bool,
) -> tuple[DeviceRequest, ...]:
    """Return the requests that were sent, and then those that the named aliases stand for."""
    requests = list(sent)
    for name, count in named:
        if not (kinds := [alias for alias in aliases if alias.name == name]):
            raise InvalidRequest(
                f"pci_passthrough:alias names {name[:64]!r}, which no [pci] alias defines."
            )
        specs = tuple(map(_spec_of, kinds))
        requests.append(PciRequestView(count, specs, name, policy or kinds[0].numa_policy, None))
    return tuple(
        DeviceRequest(
            request.count,
            tuple(_in_force(spec, by_class) for spec in request.specs),
            cast(DevicePolicy, request.numa_policy or "legacy"),
            request.alias_name,
            in_placement=request.request_id is not None,
        )
        for request in requests
        if request.count
    )


def _spec_of(alias: ConfiguredAlias) -> DeviceSpec:
    fields = alias.model_dump(exclude_none=True, exclude={"name", "numa_policy", "capability_type"})
    return tuple(("dev_type" if k == "device_type" else k, str(v)) for k, v in fields.items())


def _in_force(spec: DeviceSpec, by_class: bool) -> DeviceSpec:
    """Keep the keys that select a pool, with their values in lower case."""
    fields = dict(spec)
    name, traits = fields.pop("resource_class", None), fields.pop("traits", None)
    fields.pop("rp_uuids", None)  # where a moving server's devices were on its old host
    if name and (by_class or "vendor_id" not in fields):
        name = re.sub("[^0-9A-Z]+", "_", name.upper())
        is_whole = name in standard_classes() or name.startswith("CUSTOM_")
        fields["resource_class"] = name if is_whole else f"CUSTOM_{name}"
    if traits and by_class:
        fields["traits"] = traits
    return tuple((key, value and value.lower()) for key, value in fields.items())
