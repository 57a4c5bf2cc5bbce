"""The CPUs that guests get, as ``cpu_mode`` and the related options describe them."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from ....objects.errors import InvalidRequest, KilonovaError
from ....settings import Settings, SettingsError
from ....text import nearest, quoted
from .flags import flags_of, libvirt_name, traits_of
from .refusal import refusal

LOG = logging.getLogger(__name__)

Flags = frozenset[str]

_PLAIN_MODEL = "qemu64"
_EXTRA_FLAG = re.compile(r"([+-]?)(\w[\w.-]{0,63})", re.ASCII)


@dataclass(frozen=True, slots=True)
class CpuCatalogue:
    """What a libvirt knows of CPUs, and what its hypervisor can give."""

    models: tuple[str, ...]
    offered: Flags | None  # None where libvirt does not say, as on its test driver
    passthrough: bool
    expand: Callable[[str, Flags], Flags]  # all of a model's flags; raises for an unknown extra


@dataclass(frozen=True, slots=True)
class GuestCpu:
    """The CPU of one guest: its mode, its model, and the flags to add or disable."""

    mode: str  # libvirt's: custom, host-model or host-passthrough
    model: str | None
    flags: Flags  # all that the guest sees
    required: Flags = frozenset()
    disabled: Flags = frozenset()


@dataclass(frozen=True, slots=True)
class GuestCpus:
    """The CPUs that this host can give its guests, in order of preference."""

    choices: tuple[GuestCpu, ...]

    def traits(self) -> frozenset[str]:
        """Return the traits that at least one of the CPUs has."""
        return traits_of(flag for cpu in self.choices for flag in cpu.flags)

    def choose(self, traits: frozenset[str]) -> GuestCpu:
        """Take the first CPU that has the traits' flags, or else add them to the nearest."""
        wanted = flags_of(traits)
        if lacking := (traits & traits_of(wanted)) - self.traits():
            raise InvalidRequest(f"Guests of this host do not get {', '.join(sorted(lacking))}.")
        cpu = min(self.choices, key=lambda cpu: len(wanted - cpu.flags))
        # Asked for even if the model lists them: QEMU's Skylake, unlike libvirt's, has no mpx.
        return replace(cpu, flags=cpu.flags | wanted, required=cpu.required | wanted)


def configured_cpus(settings: Settings, catalogue: CpuCatalogue) -> GuestCpus:
    """Return the configured CPUs. Raises ``SettingsError`` if this machine cannot give one."""
    mode, offered = settings.libvirt.cpu_mode, catalogue.offered
    models = _models(settings, catalogue)
    added, removed = _extra_flags(settings, catalogue)
    if mode == "host-passthrough" and not catalogue.passthrough:
        raise refusal(settings, "cpu_mode", "is host-passthrough, which needs KVM. Try host-model")
    if not models:
        if offered is None:
            LOG.warning("libvirt does not name the host's CPU, so its features are not reported.")
        flags = (added | (offered or frozenset())) - removed
        return GuestCpus((GuestCpu(mode, None, flags, added, removed),))

    def cpu_of(model: str) -> GuestCpu:
        flags = catalogue.expand(model, frozenset()) - removed
        # A model is only a list of flags. A trait must not promise one that cannot be given.
        lacking = frozenset() if offered is None else flags - offered - added
        if lacking and mode == "custom":
            names = ", ".join(sorted(lacking))
            LOG.warning(
                "Guests get the CPU model %s without what this host lacks: %s", model, names
            )
        return GuestCpu("custom", model, (flags - lacking) | added, added, removed | lacking)

    return GuestCpus(tuple(map(cpu_of, models)))


def _models(settings: Settings, catalogue: CpuCatalogue) -> list[str]:
    """Return the models in libvirt's spelling. The host's own modes have none."""
    options = settings.libvirt
    option = "cpu_models" if options.cpu_models else "cpu_model"
    names = options.cpu_models or options.cpu_model
    if options.cpu_mode != "custom":
        if names:
            raise refusal(settings, option, f"needs cpu_mode = custom, not {options.cpu_mode}")
        return [_PLAIN_MODEL] if options.cpu_mode == "none" else []
    if not names:
        raise refusal(settings, "cpu_mode", "is custom, so cpu_models must name a CPU model")
    known = {model.lower(): model for model in catalogue.models}
    for name in names:
        if name.lower() not in known:
            near = nearest(name, known.values(), cutoff=0.6)
            advice = f"The nearest is {near}" if near else "See: virsh cpu-models x86_64"
            problem = f"names {quoted(name)}, which is not a CPU model that libvirt knows. {advice}"
            raise refusal(settings, option, problem)
    return [known[name.lower()] for name in names]


def _extra_flags(settings: Settings, catalogue: CpuCatalogue) -> tuple[Flags, Flags]:
    """Return the flags to add, and those to take away."""

    def refused(problem: str) -> SettingsError:
        return refusal(settings, "cpu_model_extra_flags", problem)

    added: set[str] = set()
    removed: set[str] = set()
    for word in settings.libvirt.cpu_model_extra_flags:
        if not (match := _EXTRA_FLAG.fullmatch(word)):
            raise refused(f"has {quoted(word)}, which is not the name of a flag")
        (removed if match[1] == "-" else added).add(libvirt_name(match[2]))
    if not (added or removed):
        return frozenset(), frozenset()
    if settings.libvirt.cpu_mode == "none":
        raise refused("needs a cpu_mode other than none")
    if both := added & removed:
        raise refused(f"both adds and takes away {min(both)}")
    try:
        catalogue.expand(_PLAIN_MODEL, frozenset(added | removed))
    except KilonovaError as error:
        raise refused(f"is refused: {str(error).rpartition(': ')[2]}") from None
    # libvirt does not list every flag that works, so only those that become traits are checked.
    offered = catalogue.offered
    if offered is not None and (lacking := flags_of(traits_of(added)) - offered):
        raise refused(f"adds {', '.join(sorted(lacking))}, which this host cannot give a guest")
    return frozenset(added), frozenset(removed)
