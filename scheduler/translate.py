"""From a RequestSpec to a Query."""

from ..objects.errors import NoValidHost
from ..objects.view import FlavorView, ImageView, SpecView
from ..providers.flavors import resource_request
from .query import Query

# Extra specs and image properties that need a NUMA topology, with the values that do not.
_NUMA = {
    "cpu_policy": ("shared",),
    "cpu_thread_policy": ("prefer",),
    "cpu_realtime": ("no", "false", "0"),
    "mem_page_size": (),
    "numa_nodes": (),
    "pmem": (),
}


def query_for(spec: SpecView) -> Query:
    """Return a spec's constraints, apart from those that depend on where other servers are."""
    if spec.has_numa_topology:
        raise _unsupported("a NUMA topology (CPU pinning, huge pages or NUMA nodes)")
    if spec.pci_requests:
        raise _unsupported("PCI devices")
    _refuse_numa(spec.flavor, spec.image)
    check_type = spec.hints.get("_nova_check_type", ())
    return Query(
        resources=resource_request(spec),
        flavor=spec.flavor,
        image=spec.image,
        zone=spec.availability_zone,
        ceilings=_ceilings(spec),
        destination=spec.destination,
        force_hosts=spec.force_hosts,
        force_nodes=spec.force_nodes,
        ignore_hosts=spec.ignore_hosts,
        tried=spec.tried,
        rebuild="rebuild" in check_type,
        skip_filters=bool(spec.force_hosts or spec.force_nodes) and not check_type,
    )


def _ceilings(spec: SpecView) -> tuple[tuple[str, int], ...]:
    if spec.tried:  # on a retry, the limits are left over from the host that failed
        return ()
    limits = spec.limits
    named = (("VCPU", limits.vcpu), ("MEMORY_MB", limits.memory_mb), ("DISK_GB", limits.disk_gb))
    return tuple((name, limit) for name, limit in named if limit is not None)


def _refuse_numa(flavor: FlavorView, image: ImageView | None) -> None:
    asked = (*flavor.extra_specs, *(image.properties if image else ()))
    for key, value in asked:
        harmless = _NUMA.get(key[3:]) if key.startswith(("hw:", "hw_")) else None
        if harmless is not None and value is not None and str(value).lower() not in harmless:
            raise _unsupported(f"a NUMA topology ({key})")
        if key == "pci_passthrough:alias":
            raise _unsupported(f"PCI devices ({key})")


def _unsupported(what: str) -> NoValidHost:
    return NoValidHost(f"The request needs {what}, which kilonova does not place.")
