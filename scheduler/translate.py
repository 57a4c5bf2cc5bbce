"""From a RequestSpec to a Query."""

import functools
import re

from ..objects.errors import InvalidRequest, NoValidHost
from ..objects.view import FlavorView, ImageView, PciRequestView, SpecView
from ..providers.flavors import resource_request
from .query import Query

MOST_PCI_REQUESTS = 128

# Extra specs and image properties that need a NUMA topology, with the values that do not.
_NUMA = {
    "cpu_policy": ("shared",),
    "cpu_thread_policy": ("prefer",),
    "cpu_realtime": ("no", "n", "false", "f", "off", "0"),
    "emulator_threads_policy": ("share",),
    "mem_page_size": (),
    "numa_nodes": (),
    "pmem": (),
}
# Hints for filters of Nova's that we lack.
_HINTS = {"query": "JsonFilter", "build_near_host_ip": "SimpleCIDRAffinityFilter"}
_ALIAS = re.compile(r"([^:]+):\s*([0-9]{1,9})\s*")
ONE_DEVICE = re.compile(r"[0-9a-f-]{36}-[0-9]+")  # how Nova names a device's request group


def query_for(spec: SpecView) -> Query:
    """Return a spec's constraints, apart from those that depend on where other servers are."""
    if spec.has_numa_topology:
        raise _unsupported("a NUMA topology (CPU pinning, huge pages or NUMA nodes)")
    for hint in spec.hints:
        if hint in _HINTS:
            raise _unsupported(f"the hint {hint!r} of {_HINTS[hint]}")
    check_type = spec.hints.get("_nova_check_type", ())
    # A rebuild keeps the devices that it has, and comes without their request groups.
    has_groups = bool(spec.requested_resources) or "rebuild" in check_type
    aliases = _read_flavor(spec.flavor, spec.image, has_groups)
    return Query(
        resources=resource_request(spec),
        flavor=spec.flavor,
        image=spec.image,
        zone=spec.availability_zone,
        pci_requests=_pci_requests(spec) if spec.pci_requests else (),
        # Nova's API sends the requests that the aliases stand for. Our conductor leaves that to us.
        pci_aliases=() if aliases and any(r.alias_name for r in spec.pci_requests) else aliases,
        ceilings=_ceilings(spec),
        destination=spec.destination,
        force_hosts=spec.force_hosts,
        force_nodes=spec.force_nodes,
        ignore_hosts=spec.ignore_hosts,
        tried=spec.tried,
        rebuild="rebuild" in check_type,
        skip_filters=bool(spec.force_hosts or spec.force_nodes) and not check_type,
        boots_from_volume=spec.is_bfv,
        project_id=spec.project_id,
        image_id=spec.image_id,
    )


def _ceilings(spec: SpecView) -> tuple[tuple[str, int], ...]:
    if spec.tried:  # on a retry, the limits are left over from the host that failed
        return ()
    limits = spec.limits
    named = (("VCPU", limits.vcpu), ("MEMORY_MB", limits.memory_mb), ("DISK_GB", limits.disk_gb))
    return tuple((name, limit) for name, limit in named if limit is not None)


def _pci_requests(spec: SpecView) -> tuple[PciRequestView, ...]:
    requests = spec.pci_requests
    if sum(len(request.specs) or 1 for request in requests) > MOST_PCI_REQUESTS:
        raise InvalidRequest(f"A request may name at most {MOST_PCI_REQUESTS} kinds of PCI device.")
    # With pci_in_placement, Nova also sends each of an alias's devices as a request group.
    in_groups = sum(
        bool(ONE_DEVICE.fullmatch(g.requester_id or "")) for g in spec.requested_resources
    )
    if in_groups == sum(request.count for request in requests if request.alias_name):
        return tuple(request for request in requests if not request.alias_name)
    return requests


@functools.lru_cache(maxsize=1024)
def _read_flavor(
    flavor: FlavorView, image: ImageView | None, has_groups: bool
) -> tuple[tuple[str, int], ...]:
    """Refuse what we cannot place, and return the PCI aliases with their counts."""
    for key, value in (*flavor.extra_specs, *(image.properties if image else ())):
        harmless = _NUMA.get(key[3:]) if key.startswith(("hw:", "hw_")) else None
        if key.startswith("resources") and key.endswith(":PCPU"):
            harmless = ("0",)
        if harmless is not None and value is not None and str(value).lower() not in harmless:
            raise _unsupported(f"a NUMA topology ({key[:80]})")
        # Nova's API asks Cyborg what the profile stands for, and sends that as request groups.
        if key == "accel:device_profile" and value and not has_groups:
            raise _unsupported(f"a Cyborg device profile ({key})")
    listed = dict(flavor.extra_specs).get("pci_passthrough:alias")
    return () if listed is None else _read_aliases(listed)


def _read_aliases(listed: str) -> tuple[tuple[str, int], ...]:
    items = [_ALIAS.fullmatch(item) for item in listed.split(",", MOST_PCI_REQUESTS)]
    if len(items) > MOST_PCI_REQUESTS or not all(items):
        raise InvalidRequest(
            f"The extra spec 'pci_passthrough:alias' must be up to {MOST_PCI_REQUESTS} of "
            f"NAME:COUNT, with commas between, not {listed[:64]!r}."
        )
    return tuple((item[1].strip(), int(item[2])) for item in items if item)


def _unsupported(what: str) -> NoValidHost:
    return NoValidHost(f"The request needs {what}, which kilonova does not place.")
