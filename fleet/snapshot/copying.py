"""Takes a snapshot: reads a cloud, and assembles the fleet file's document."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from ..parsing.reading import FORMAT
from .changes import Changes
from .compute import LISTINGS, read_compute
from .hardware import Hardware, HardwareEntries, needs_hardware, read_hardware
from .hosts import HostEntries
from .placement import (
    CloudProvider,
    fill_providers,
    list_providers,
    placeholder_consumer,
    read_owners,
)
from .reader import CloudReader, Get, Unread
from .trees import Entry, TreeEntries, without_blanks
from .workloads import Workloads

Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]


@dataclass(frozen=True)
class Snapshot:
    """A fleet file's document, with lines on what could not be read and what was changed."""

    document: Entry
    unread: list[str]
    changed: list[str]


async def take_snapshot(
    get: Get, concurrency: int, progress: Progress, hardware: Hardware | None = None
) -> Snapshot:
    """Read a cloud. Only the providers and some of their inventories must be readable.

    ``hardware`` is what was read from Nova's databases. Without it, a kilonova is asked for that.
    """
    reader, changes = CloudReader(get, concurrency), Changes()
    providers = await list_providers(reader)
    with progress("Reading providers", len(providers)) as advance:
        providers = await fill_providers(reader, providers, advance)
    # This comes second, so that a server which was built meanwhile is known by name.
    with progress("Reading the Compute API", LISTINGS) as advance:
        listings = await read_compute(reader, advance)

    trees = TreeEntries(providers, changes)
    non_servers = trees.allocations.keys() - {server.id for server in listings.servers or ()}
    non_servers -= {placeholder_consumer(provider.uuid) for provider in providers}
    with progress("Reading consumers", len(non_servers)) as advance:
        owners = await read_owners(reader, non_servers, advance)

    hosts, workloads = HostEntries(trees, listings, changes), Workloads(listings, changes)
    consumers = workloads.assign_consumers(trees, hosts.host_of, owners)
    hardware = hardware or await _hardware(reader, providers, workloads.flavors)
    for where, cause in hardware.unread.items():
        what = f"The NUMA cells and PCI devices of {where}"
        reader.record_gap(what, Unread(cause), "The copy lacks them.")
    equipment = HardwareEntries(hardware, workloads.flavors, changes)
    equipment.add_to(trees, hosts.host_of)
    document = without_blanks(
        format=FORMAT,
        allow_overcommit=True,
        pci_aliases=equipment.aliases(),
        flavors=workloads.flavors,
        aggregates=hosts.aggregates(),
        server_groups=workloads.groups(),
        pools=hosts.pools(),
        consumers=consumers,
    )
    return Snapshot(document | {"hosts": hosts.entries()}, reader.gaps, changes.summary)


async def _hardware(
    reader: CloudReader, providers: Sequence[CloudProvider], flavors: Mapping[str, Entry]
) -> Hardware:
    """Ask a kilonova for its hardware. That of another cloud is missed only if it is in use."""
    try:
        return await read_hardware(reader)
    except Unread as error:
        if any(map(needs_hardware, flavors.values())) or any(
            "PCPU" in provider.inventories for provider in providers
        ):
            reader.record_gap(
                "The hosts' NUMA cells and PCI devices",
                Unread("no API lists them") if error.status == 404 else error,
                "A flavor with a NUMA topology or a PCI alias fits nowhere in the copy. "
                "To read them from Nova's databases, give --config-file nova.conf.",
            )
        return Hardware((), ())
