"""Which trees are the nodes of which hosts, and the hosts' aggregates."""

import json
from collections import defaultdict
from uuid import UUID

from ...providers.provider import SHARING_TRAIT
from ...providers.tree import NODE_TRAIT
from ...settings.options import DefaultSettings
from ..parsing.aggregates import ZONE
from ..parsing.value import normal_key
from .changes import Changes
from .compute import CloudHypervisor, CloudService, Listings
from .placement import CloudProvider
from .trees import DISABLED_TRAIT, Entry, TreeEntries, without_blanks


class HostEntries:
    """Assigns provider trees to hosts, and makes the file's hosts, pools and aggregates."""

    def __init__(self, trees: TreeEntries, listings: Listings, changes: Changes) -> None:
        self._trees, self._listings, self._changes = trees, listings, changes
        self._services = {service.host: service for service in listings.services or ()}
        self._hypervisors = {hypervisor.id: hypervisor for hypervisor in listings.hypervisors or ()}
        self._nodes: defaultdict[str, list[CloudProvider]] = defaultdict(list)
        self.host_of: dict[UUID, str] = {}  # by root
        for root in trees.roots:
            if (host := self._host_of(root)) is not None:
                self._nodes[host].append(root)
                self.host_of[root.uuid] = host
        # Without the hypervisors, a service with no node may be a host that is listed already.
        idle = self._services if listings.hypervisors is not None else ()
        self._names = {host: changes.unique("host", host) for host in sorted({*self._nodes, *idle})}

    def entries(self) -> list[Entry]:
        """Return an entry for each host."""
        return [self._entry(host) for host in self._names]

    def pools(self) -> list[Entry]:
        """Return an entry for each tree that belongs to no host."""
        return [
            self._trees.entries[root.uuid] | {"shares": SHARING_TRAIT in root.traits}
            for root in self._trees.roots
            if root.uuid not in self.host_of
        ]

    def aggregates(self) -> list[Entry]:
        """Return the listed aggregates, and one for each zone that only the services show."""
        changes, entries, zone_of = self._changes, [], dict[str, str]()
        for aggregate in sorted(self._listings.aggregates or (), key=lambda each: each.name):
            metadata = changes.metadata(aggregate.metadata)
            zone = changes.zone(metadata.pop(ZONE, ""))
            for key in [key for key in metadata if normal_key(key) == ZONE]:
                changes(f"Metadata that only looks like {ZONE} was left out", key)
                del metadata[key]
            members = []
            for host in sorted(self._names.keys() & (aggregate.hosts or ())):
                if zone and zone_of.setdefault(host, zone) != zone:
                    changes("A host in two zones was left in the first", host)
                else:
                    members.append(self._names[host])
            entries.append(
                without_blanks(
                    name=changes.unique("host aggregate", aggregate.name),
                    uuid=str(aggregate.uuid),
                    metadata=metadata | without_blanks(**{ZONE: zone}),
                    hosts=members,
                )
            )
        unlisted: defaultdict[str, list[str]] = defaultdict(list)
        for host, name in self._names.items():
            if host not in zone_of and (service := self._services.get(host)) and service.zone:
                unlisted[changes.zone(service.zone)].append(name)
        unlisted.pop(DefaultSettings().default_availability_zone, None)
        return entries + [
            {"name": changes.unique("host aggregate", zone), "metadata": {ZONE: zone}, "hosts": its}
            for zone, its in unlisted.items()
        ]

    def _host_of(self, root: CloudProvider) -> str | None:
        if hypervisor := self._hypervisors.get(root.uuid):
            return hypervisor.service.host
        computes = not self._trees.classes[root.uuid].isdisjoint(("VCPU", "PCPU"))
        if not (NODE_TRAIT in root.traits or (computes and SHARING_TRAIT not in root.traits)):
            return None
        if self._listings.hypervisors is not None:
            self._changes("A tree that no hypervisor owns is a provider of no host", root.name)
            return None
        short = root.name.partition(".")[0]  # libvirt names a node by its full domain name
        return short if short in self._services and root.name not in self._services else root.name

    def _entry(self, host: str) -> Entry:
        roots, name = self._nodes[host], self._names[host]
        hypervisor = self._hypervisors.get(roots[0].uuid) if roots else None
        service = self._services.get(host) or _likely_service(host, roots, hypervisor)
        disabled = service.status == "disabled"
        entry = without_blanks(
            name=name,
            service_uuid=service.id and str(service.id),
            disabled=disabled,
            disabled_reason=disabled and self._changes.text(service.disabled_reason or ""),
            forced_down=service.forced_down,
            down=service.state == "down" and not service.forced_down,
            **(self._hardware(hypervisor) if hypervisor else {}),
        )
        nodes = [self._trees.entries[root.uuid] for root in roots]
        if [node["name"] for node in nodes] == [name] and "inventories" in nodes[0]:
            return entry | nodes[0]
        return entry | {"nodes": nodes}

    def _hardware(self, hypervisor: CloudHypervisor) -> Entry:
        cpu = hypervisor.cpu_info if isinstance(hypervisor.cpu_info, dict) else {}
        kind = self._changes.text(hypervisor.hypervisor_type or "")
        described = without_blanks(type=kind, version=hypervisor.hypervisor_version)
        if kind == "QEMU" and (arch := str(cpu.get("arch"))).isidentifier() and "arch" in cpu:
            described["supported_instances"] = [[arch, each, "hvm"] for each in ("kvm", "qemu")]
        return {"hypervisor": described, "cpu_info": cpu and json.dumps(cpu)}


def _likely_service(
    host: str, roots: list[CloudProvider], hypervisor: CloudHypervisor | None
) -> CloudService:
    """Infer the state of a service that was not listed, from its hypervisor or its traits."""
    if hypervisor:
        return CloudService(host=host, status=hypervisor.status, state=hypervisor.state)
    disabled = all(DISABLED_TRAIT in root.traits for root in roots)
    return CloudService(host=host, status="disabled" if disabled else "enabled", state="up")
