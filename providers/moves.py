"""Which moves and tasks real hosts can do. The conductor and the planner both ask here.

Each function returns what stands in the way, or None if nothing does.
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
_ACCELERATOR = Obstacle("move.accelerator", "it holds an accelerator")
_ENCRYPTED_MEMORY = Obstacle("move.encrypted_memory", "its memory is encrypted")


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
    asked = functools.partial(_asked, spec)
    if kind is MoveKind.EVACUATION:
        if asked("tpm_version"):
            return Obstacle("move.tpm", "the state of its virtual TPM is on the host that is down")
        return None
    if _has_accelerator(spec.flavor):
        return _ACCELERATOR
    if kind is not MoveKind.LIVE:
        return None
    if bool_from_string(asked("mem_encryption")):
        return _ENCRYPTED_MEMORY
    if asked("tpm_version") and asked("tpm_secret_security") != "host":
        return Obstacle("move.tpm", "its host does not keep the secret of its virtual TPM")
    if alias := _fixed_alias(spec, live_aliases):
        return Obstacle("move.pci", f"its PCI alias {alias[:64]!r} is not live_migratable")
    return None


def in_task(task: Task, spec: SpecView) -> Obstacle | None:
    """Check that what the guest holds would outlast a task."""
    if task in (Task.REBUILD, Task.SHELVE) and _asked(spec, "tpm_version"):
        return Obstacle("task.tpm", "the state of its virtual TPM would be lost")
    if task is Task.SUSPEND and _has_accelerator(spec.flavor):
        return _ACCELERATOR
    if task is Task.SUSPEND and bool_from_string(_asked(spec, "mem_encryption")):
        return _ENCRYPTED_MEMORY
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
    if _has_accelerator(new):
        return Obstacle("resize.accelerator", "a resize cannot give it an accelerator")
    specs = [dict(flavor.extra_specs) for flavor in (old, new)]
    is_shared = {each.get("hw:tpm_secret_security") == "deployment" for each in specs}
    if len(is_shared) > 1 and all(each.get("hw:tpm_version") for each in specs):
        return Obstacle("resize.tpm", "its TPM's secret cannot pass to or from the deployment")
    return None


def _asked(spec: SpecView, name: str) -> str:
    """Return the flavor's ``hw:name``, or else the image's ``hw_name``, in lower case."""
    of_image = dict(spec.image.properties if spec.image else ()).get(f"hw_{name}")
    return str(dict(spec.flavor.extra_specs).get(f"hw:{name}") or of_image or "").lower()


def _has_accelerator(flavor: FlavorView) -> bool:
    return bool(dict(flavor.extra_specs).get("accel:device_profile"))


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
