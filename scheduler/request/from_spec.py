"""Building a Query from a RequestSpec, and refusing what kilonova does not place."""

import functools
from dataclasses import replace

from ...objects.errors import InvalidRequest, NoValidHost
from ...objects.spec_view import FlavorView, ImageView, PciRequestView, SpecView
from ...providers.numa.aliases import MAX_PCI_REQUESTS, aliases_named, policy_of
from ...providers.numa.flavors import mentions_numa
from ...providers.numa.request import numa_request
from ...providers.request.from_spec import resource_request
from .pci import ONE_DEVICE
from .query import Query


def query_for(spec: SpecView) -> Query:
    """Return a spec's constraints, apart from those that depend on where other servers are."""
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
        pci_policy=policy_of(spec.flavor, spec.image) if aliases else None,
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
        hints=spec.hints,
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


@functools.lru_cache(maxsize=1024)
def _read_flavor(
    flavor: FlavorView, image: ImageView | None, has_groups: bool, rebuild: bool
) -> tuple[tuple[tuple[str, int], ...], bool]:
    """Refuse what we cannot place. Return the PCI aliases, and whether NUMA comes into it."""
    # A rebuild keeps the devices that it has, and comes without their request groups.
    for key, value in () if rebuild else flavor.extra_specs:
        # Nova's API asks Cyborg what the profile stands for, and sends that as request groups.
        if key == "accel:device_profile" and value and not has_groups:
            raise _unsupported(f"a Cyborg device profile ({key})")
    return aliases_named(flavor), mentions_numa(flavor, image)


def _unsupported(what: str) -> NoValidHost:
    return NoValidHost(f"The request needs {what}, which kilonova does not place.")
