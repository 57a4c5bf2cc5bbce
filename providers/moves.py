"""Which moves real hosts can make. The conductor and the planner both ask here.

Each function returns what stands in the way of a move, or None if nothing does.
"""

import functools
from collections.abc import Collection
from typing import NamedTuple, Protocol

import orjson
from oslo_utils.strutils import bool_from_string

from ..objects.messages.servers import GuestState, MoveKind, Task
from ..objects.spec_view import FlavorView, SpecView
from .host import Hypervisor


class Obstacle(NamedTuple):
    """Why a move cannot be made."""

    code: str  # stable, for programs
    text: str  # a clause, in which "the host" is the destination


OTHER_CELL = Obstacle("move.cell", "the host is in another cell than the server")
OTHER_ARCHITECTURE = Obstacle("move.architecture", "the host has another CPU architecture")
OTHER_HYPERVISOR = Obstacle("move.hypervisor", "the host has another type of hypervisor")
OLDER_HYPERVISOR = Obstacle(
    "move.older_hypervisor", "the host's hypervisor is older than the one that runs the guest"
)
OTHER_VENDOR = Obstacle("move.cpu_vendor", "the host's CPU is of another vendor")


class MoveHost(Protocol):
    """What matters of a host at either end of a move."""

    @property
    def cell_uuid(self) -> str: ...

    @property
    def hypervisor(self) -> Hypervisor: ...


def between_hosts(kind: MoveKind, source: MoveHost, destination: MoveHost) -> Obstacle | None:
    """Compare the two ends of a move. A fact that either host does not report is no obstacle."""
    old, new = source.hypervisor, destination.hypervisor
    if source.cell_uuid != destination.cell_uuid:
        return OTHER_CELL
    if _are_disjoint(_architectures(old), _architectures(new)):
        return OTHER_ARCHITECTURE
    if kind is MoveKind.EVACUATION:  # the guest is built again from its image
        return None
    if old.type != new.type:
        return OTHER_HYPERVISOR
    if kind is MoveKind.LIVE and new.version < old.version:
        return OLDER_HYPERVISOR
    if kind is MoveKind.LIVE and _are_disjoint(_cpu(old, "vendor"), _cpu(new, "vendor")):
        return OTHER_VENDOR
    return None


def in_driver(state: GuestState | None, destination: MoveHost) -> Obstacle | None:
    """Check that a host can leave the guest in the state that it is to have there."""
    if (task := Task.to_leave(state)) and task not in destination.hypervisor.tasks:
        return Obstacle("move.state", f"the host's agent or driver cannot leave a guest {state}")
    return None


def in_guest(kind: MoveKind, spec: SpecView, live_aliases: Collection[str]) -> Obstacle | None:
    """Check what the guest holds. ``live_aliases`` names the live-migratable PCI aliases."""
    extra_specs = dict(spec.flavor.extra_specs)
    properties = dict(spec.image.properties if spec.image else ())

    def asked(name: str) -> str:
        return str(extra_specs.get(f"hw:{name}") or properties.get(f"hw_{name}") or "").lower()

    if kind is MoveKind.EVACUATION:
        if asked("tpm_version"):
            return Obstacle("move.tpm", "the state of its virtual TPM is on the host that is down")
        return None
    if extra_specs.get("accel:device_profile"):
        return Obstacle("move.accelerator", "it holds an accelerator")
    if kind is not MoveKind.LIVE:
        return None
    if bool_from_string(asked("mem_encryption")):
        return Obstacle("move.encrypted_memory", "its memory is encrypted")
    if asked("tpm_version") and asked("tpm_secret_security") in ("", "user"):
        return Obstacle("move.tpm", "only its owner can read the secret of its virtual TPM")
    if alias := _fixed_alias(spec, live_aliases):
        return Obstacle("move.pci", f"its PCI alias {alias[:64]!r} is not live_migratable")
    return None


def between_flavors(old: FlavorView, new: FlavorView, boots_from_volume: bool) -> Obstacle | None:
    """Compare the two flavors of a resize. A disk cannot shrink, as its data would be cut off."""
    disks = [("ephemeral", old.ephemeral_gb, new.ephemeral_gb)]
    if not boots_from_volume:
        disks.insert(0, ("root", old.root_gb, new.root_gb))
    for name, before, after in disks:
        if after < before:
            return Obstacle(
                "resize.disk", f"its {name} disk cannot shrink from {before} GB to {after} GB"
            )
    return None


def _fixed_alias(spec: SpecView, live_aliases: Collection[str]) -> str | None:
    """Return a PCI alias of the guest's whose devices cannot be live-migrated."""
    # Nova records what each alias stood for when the server was built. Our conductor does not.
    if recorded := [request for request in spec.pci_requests if request.alias_name]:
        for request in recorded:
            flags = [dict(each).get("live_migratable") or "" for each in request.specs]
            if request.count and {flag.lower() for flag in flags} != {"true"}:
                return request.alias_name
        return None
    for item in dict(spec.flavor.extra_specs).get("pci_passthrough:alias", "").split(","):
        name, _, count = map(str.strip, item.partition(":"))
        if count.strip("0") and name not in live_aliases:
            return name
    return None


def _are_disjoint(one: frozenset[str], other: frozenset[str]) -> bool:
    return bool(one and other) and one.isdisjoint(other)


def _architectures(hypervisor: Hypervisor) -> frozenset[str]:
    return _cpu(hypervisor, "arch") or frozenset(each[0] for each in hypervisor.supported_instances)


def _cpu(hypervisor: Hypervisor, key: str) -> frozenset[str]:
    """Return one fact about a host's CPU, as a set that is empty if it is not reported."""
    value = _cpu_info(hypervisor.cpu_info).get(key)
    return frozenset([value] if value and isinstance(value, str) else [])


@functools.lru_cache(maxsize=1024)
def _cpu_info(text: str) -> dict[str, object]:
    try:
        fields = orjson.loads(text)
    except orjson.JSONDecodeError:  # some of Nova's drivers write plain text
        return {}
    return fields if isinstance(fields, dict) else {}
