"""Building a Query from a RequestSpec, and refusing what kilonova does not place."""

import functools
import re
from dataclasses import replace
from typing import get_args

from ...objects.errors import InvalidRequest, NoValidHost
from ...objects.spec_view import FlavorView, ImageView, PciRequestView, SpecView
from ...providers.numa.devices import DevicePolicy
from ...providers.numa.flavors import mentions_numa
from ...providers.numa.request import numa_request
from ...providers.request.from_spec import resource_request
from .pci import ONE_DEVICE
from .query import Query

MAX_PCI_REQUESTS = 128

# Hints for filters of Nova's that we lack.
_HINTS = {"query": "JsonFilter", "build_near_host_ip": "SimpleCIDRAffinityFilter"}
_ALIAS = re.compile(r"([^:]+):\s*([0-9]{1,9})\s*")


def query_for(spec: SpecView) -> Query:
    """Return a spec's constraints, apart from those that depend on where other servers are."""
    for hint in spec.hints:
        if hint in _HINTS:
            raise _unsupported(f"the hint {hint!r} of {_HINTS[hint]}")
    check_type = spec.hints.get("_nova_check_type", ())
    rebuild = "rebuild" in check_type
    aliases, has_numa = _read_flavor(
        spec.flavor, spec.image, bool(spec.requested_resources), rebuild
    )
    # Nova's API sends the requests that the aliases stand for. Our conductor leaves that to us.
    if aliases and any(request.alias_name for request in spec.pci_requests):
        aliases = ()
    query = Query(
        resources=resource_request(spec),
        flavor=spec.flavor,
        image=spec.image,
        zone=spec.availability_zone,
        pci_requests=_pci_requests(spec) if spec.pci_requests else (),
        pci_aliases=aliases,
        pci_policy=_pci_policy(spec.flavor, spec.image) if aliases else None,
        ceilings=_ceilings(spec),
        destination=spec.destination,
        force_hosts=spec.force_hosts,
        force_nodes=spec.force_nodes,
        ignore_hosts=spec.ignore_hosts,
        tried=spec.tried,
        rebuild=rebuild,
        skip_filters=bool(spec.force_hosts or spec.force_nodes) and not check_type,
        boots_from_volume=spec.is_bfv,
        project_id=spec.project_id,
        image_id=spec.image_id,
    )
    return _with_numa(query, spec) if (spec.numa or has_numa) and not rebuild else query


def _with_numa(query: Query, spec: SpecView) -> Query:
    """Return the query with its NUMA guest."""
    guest, resources, fallback = numa_request(spec.flavor, spec.image, spec.numa, query.resources)
    if "VCPU" in dict(query.ceilings):  # which is checked only against the first choice
        fallback = None
    return replace(query, guest=guest, resources=resources, fallback=fallback)


def _ceilings(spec: SpecView) -> tuple[tuple[str, int], ...]:
    """Return the spec's ``limits``, by resource class."""
    if spec.tried:  # on a retry, the limits are left over from the host that failed
        return ()
    limits = spec.limits
    named = (("VCPU", limits.vcpu), ("MEMORY_MB", limits.memory_mb), ("DISK_GB", limits.disk_gb))
    return tuple((name, limit) for name, limit in named if limit is not None)


def _pci_requests(spec: SpecView) -> tuple[PciRequestView, ...]:
    requests = spec.pci_requests
    if sum(len(request.specs) or 1 for request in requests) > MAX_PCI_REQUESTS:
        raise InvalidRequest(f"A request may name at most {MAX_PCI_REQUESTS} kinds of PCI device.")
    # With pci_in_placement, Nova also sends each of an alias's devices as a request group.
    groups = (group.requester_id or "" for group in spec.requested_resources)
    in_groups = {name.rpartition("-")[0] for name in groups if ONE_DEVICE.fullmatch(name)}
    # Other identifiers are dropped, so that equal requests share a ranking.
    kept = (r if r.request_id in in_groups else replace(r, request_id=None) for r in requests)
    return tuple(replace(request, requester_id=None) for request in kept)


def _pci_policy(flavor: FlavorView, image: ImageView | None) -> str | None:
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
def _read_flavor(
    flavor: FlavorView, image: ImageView | None, has_groups: bool, rebuild: bool
) -> tuple[tuple[tuple[str, int], ...], bool]:
    """Refuse what we cannot place. Return the PCI aliases, and whether NUMA comes into it."""
    # A rebuild keeps the devices that it has, and comes without their request groups.
    for key, value in () if rebuild else flavor.extra_specs:
        if key == "hw:pmem" and value:
            raise _unsupported(f"persistent memory ({key})")
        # Nova's API asks Cyborg what the profile stands for, and sends that as request groups.
        if key == "accel:device_profile" and value and not has_groups:
            raise _unsupported(f"a Cyborg device profile ({key})")
    listed = dict(flavor.extra_specs).get("pci_passthrough:alias")
    return () if listed is None else _read_aliases(listed), mentions_numa(flavor, image)


def _read_aliases(listed: str) -> tuple[tuple[str, int], ...]:
    items = [_ALIAS.fullmatch(item) for item in listed.split(",", MAX_PCI_REQUESTS)]
    if len(items) > MAX_PCI_REQUESTS or not all(items):
        raise InvalidRequest(
            f"The extra spec 'pci_passthrough:alias' must be up to {MAX_PCI_REQUESTS} of "
            f"NAME:COUNT, with commas between, not {listed[:64]!r}."
        )
    return tuple((item[1].strip(), int(item[2])) for item in items if item)


def _unsupported(what: str) -> NoValidHost:
    return NoValidHost(f"The request needs {what}, which kilonova does not place.")
