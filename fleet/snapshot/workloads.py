"""Flavors, server groups, and whatever holds allocations, as a fleet file has them."""

import math
from collections.abc import Mapping
from uuid import UUID

from .changes import Changes
from .compute import CloudFlavor, CloudServer, Listings, ServerFlavor
from .placement import ConsumerOwner
from .trees import ConsumerAllocations, Entry, TreeEntries, without_blanks


class Workloads:
    """Makes the file's flavors, server groups, instances and other consumers."""

    def __init__(self, listings: Listings, changes: Changes) -> None:
        self._changes = changes
        self._servers = {server.id: server for server in listings.servers or ()}
        self._listed = listings.servers is not None
        self._groups = listings.groups or []
        self._group_of = {member: group.id for group in self._groups for member in group.members}
        self._flavor_names: dict[object, str] = {}
        self.flavors: dict[str, Entry] = {}
        for flavor in sorted(listings.flavors or (), key=lambda flavor: flavor.name):
            self._flavor(flavor.name, flavor)

    def groups(self) -> list[Entry]:
        return [
            without_blanks(
                name=self._changes.name(group.name),
                uuid=str(group.id),
                policy=group.policy,
                max_server_per_host=group.rules.get("max_server_per_host"),
                **self._owner(ConsumerOwner(group.project_id, group.user_id)),
            )
            for group in self._groups
        ]

    def assign_consumers(
        self, trees: TreeEntries, host_of: Mapping[UUID, str], owners: Mapping[UUID, ConsumerOwner]
    ) -> list[Entry]:
        """Add each server to its node's entry, and return the other consumers."""
        others = []
        for uuid, held in sorted(trees.allocations.items()):
            server, owner = self._servers.get(uuid), owners.get(uuid, ConsumerOwner())
            kind = None if owner.consumer_type == "unknown" else owner.consumer_type
            if server:
                owner = ConsumerOwner(server.tenant_id, server.user_id)
            entry = {
                "uuid": str(uuid),
                **self._owner(owner),
                "allocations": {str(provider): amounts for provider, amounts in held.items()},
            }
            nodes = [root for provider in held if (root := trees.root_of[provider]) in host_of]
            # Nova gives its consumers no type, so without its list each may be a server.
            likely = not self._listed and uuid in owners and kind in (None, "INSTANCE")
            if not (nodes and (server or likely)):
                others.append(entry | without_blanks(type=kind))
                continue
            # One that is being evacuated holds two nodes.
            node = next((n for n in nodes if server and host_of[n] == server.host), nodes[0])
            described = self._server(server or CloudServer(id=uuid), held)
            trees.entries[node].setdefault("instances", []).append(described | entry)
        return others

    def _server(self, server: CloudServer, held: ConsumerAllocations) -> Entry:
        entry = without_blanks(
            name=self._changes.name(server.name or str(server.id)),
            group=(group := self._group_of.get(str(server.id))) and str(group),
            zone=self._changes.zone(server.zone or ""),
        )
        if server.flavor and (name := self._flavor(server.flavor.original_name, server.flavor)):
            entry["flavor"] = name
            asked = self.flavors[name]["resources"]
            disk = sum(amounts.get("DISK_GB", 0) for amounts in held.values())
            if disk != asked.get("DISK_GB", 0):  # it boots from a volume
                entry |= without_blanks(resources=without_blanks(**asked | {"DISK_GB": disk}))
        return entry

    def _flavor(self, name: str, size: CloudFlavor | ServerFlavor) -> str | None:
        """Add a flavor to the file unless it is there, and return its name in the file.

        A server may keep a flavor that was edited or deleted, so one name can have several sizes.
        """
        disk = size.disk + size.ephemeral + math.ceil(size.swap / 1024)
        resources = without_blanks(VCPU=size.vcpus, MEMORY_MB=size.ram, DISK_GB=disk)
        specs = self._changes.metadata(size.extra_specs or {})
        if not resources:
            if isinstance(size, CloudFlavor):
                self._changes("A flavor with no CPU, memory or disk was left out", name)
            return None
        key = name, *resources.items(), *specs.items()
        if key not in self._flavor_names:
            self._flavor_names[key] = chosen = self._changes.unique("flavor", name)
            self.flavors[chosen] = without_blanks(resources=resources, extra_specs=specs)
        return self._flavor_names[key]

    def _owner(self, owner: ConsumerOwner) -> Entry:
        text = self._changes.text
        return without_blanks(
            project_id=text(owner.project_id or ""), user_id=text(owner.user_id or "")
        )
