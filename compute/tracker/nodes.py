"""Splits a host's stored providers into one tree for each node, and finds a driver's edits.

It also has the table of the traits that a driver's capabilities put on each node.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from types import MappingProxyType

from ...objects.errors import InvalidProvider
from ...providers import Provider, ProviderTree
from ...providers.names import check_uuid
from ...providers.provider import SHARING_TRAIT
from ...providers.tree import NODE_TRAIT, TreeEdit

_IMAGE_TYPES = ("aki", "ami", "ari", "iso", "ploop", "qcow2", "raw", "vdi", "vhd", "vhdx", "vmdk")
_NAMED_LIKE_THEIR_TRAIT = (
    *("accelerators", "device_tagging", "mem_backing_file", "remote_managed_ports"),
    *("socket_pci_numa_affinity", "trusted_certs"),
    *("address_space_emulated", "address_space_passthrough"),
    *("ephemeral_encryption", "ephemeral_encryption_luks", "ephemeral_encryption_plain"),
    *(f"image_type_{kind}" for kind in _IMAGE_TYPES),
)

TRAITS: Mapping[str, str] = MappingProxyType(
    {f"supports_{name}": f"COMPUTE_{name.upper()}" for name in _NAMED_LIKE_THEIR_TRAIT}
    | {
        "supports_attach_interface": "COMPUTE_NET_ATTACH_INTERFACE",
        "supports_bfv_rescue": "COMPUTE_RESCUE_BFV",
        "supports_extend_volume": "COMPUTE_VOLUME_EXTEND",
        "supports_migrate_to_same_host": "COMPUTE_SAME_HOST_COLD_MIGRATE",
        "supports_multiattach": "COMPUTE_VOLUME_MULTI_ATTACH",
        "supports_secure_boot": "COMPUTE_SECURITY_UEFI_SECURE_BOOT",
        "supports_stateless_firmware": "COMPUTE_SECURITY_STATELESS_FIRMWARE",
        "supports_tagged_attach_interface": "COMPUTE_NET_ATTACH_INTERFACE_WITH_TAG",
        "supports_tagged_attach_volume": "COMPUTE_VOLUME_ATTACH_WITH_TAG",
        "supports_virtio_fs": "COMPUTE_STORAGE_VIRTIO_FS",
    }
)


def capability_traits(capabilities: Mapping[str, bool]) -> set[str]:
    """Return the traits for a driver's capabilities. Some, like supports_evacuate, have none."""
    return {TRAITS[name] for name, able in capabilities.items() if able and name in TRAITS}


_CAPABILITY_TRAITS = frozenset(TRAITS.values())


class NodeDraft:
    """A copy of one node's provider tree, for its driver to edit."""

    def __init__(
        self,
        node: str,
        stored: Iterable[Provider],
        root: Provider | None,
        capabilities: Mapping[str, bool],
    ) -> None:
        self.node = node
        self.stored = {provider.uuid: provider for provider in stored}
        if root is None:
            self.tree = ProviderTree(self.stored.values())
            self.root_uuid = self.tree.new_root(node, _as_uuid(node))
        else:
            # The driver may add a capability trait itself, so these are cleared before its call.
            fresh = replace(root, name=node, traits=root.traits - _CAPABILITY_TRAITS)
            self.tree = ProviderTree((self.stored | {root.uuid: fresh}).values())
            self.root_uuid = root.uuid
        self.tree.add_traits(self.root_uuid, NODE_TRAIT, *capability_traits(capabilities))

    def own(self) -> list[Provider]:
        """Return the node's own providers, as they stand."""
        return [provider for provider in self.tree if provider.root_uuid == self.root_uuid]

    def edit(self) -> TreeEdit:
        """Return the differences from what is stored. Raise if no driver may make them."""
        now = {provider.uuid: provider for provider in self.tree}
        root = now.get(self.root_uuid)
        if root is None or root.parent_uuid or root.name != self.node:
            raise InvalidProvider(f'The driver removed "{self.node}", the root of its node.')
        now[root.uuid] = replace(root, traits=root.traits | {NODE_TRAIT})
        changed = [provider for uuid, provider in now.items() if provider != self.stored.get(uuid)]
        for provider in changed:
            is_sharing_root = provider.is_pool and provider.parent_uuid is None
            if provider.root_uuid != root.uuid and not is_sharing_root:
                raise InvalidProvider(
                    f'"{provider.name}" is outside the tree of "{self.node}", '
                    f"so it must be a root with the trait {SHARING_TRAIT}."
                )
        removed = {uuid: p.generation for uuid, p in self.stored.items() if uuid not in now}
        return TreeEdit(self.node, changed, removed)


class StoredProviders:
    """A host's stored providers, and the sharing providers that it can use.

    They are indexed, so that the cost of drafting one node does not grow with the other nodes.
    """

    def __init__(self, host_uuid: str, host_name: str, providers: Iterable[Provider]) -> None:
        self._host_name = host_name
        self._trees: defaultdict[str, list[Provider]] = defaultdict(list)
        self._roots: dict[str, Provider] = {}
        # Each is listed under its UUID, its name, and each of its aggregates.
        self._sharing: defaultdict[str, list[Provider]] = defaultdict(list)
        for provider in providers:
            if provider.host_uuid == host_uuid:
                self._trees[provider.root_uuid].append(provider)
                if provider.parent_uuid is None:
                    self._roots[provider.name] = provider
            if provider.is_pool:
                for key in {provider.uuid, provider.name, *provider.aggregates}:
                    self._sharing[key].append(provider)

    def match(self, listed: Iterable[str]) -> dict[str, Provider | None]:
        """Pair each node with its root. A change of letter case does not make a new node."""
        names = dict.fromkeys(listed)
        spare = {name.casefold(): root for name, root in self._roots.items() if name not in names}
        nodes = {}
        for name in names:
            root = self._roots.get(name) or spare.pop(name.casefold(), None)
            # A driver names children after the machine, so that keeps its stored spelling.
            is_machine = name.casefold() == self._host_name.casefold()
            nodes[root.name if root and is_machine else name] = root
        return nodes

    def draft(
        self,
        node: str,
        root: Provider | None,
        capabilities: Mapping[str, bool],
        sharing_keys: Collection[str],
    ) -> NodeDraft:
        """Return a node's tree, with the sharing providers in its aggregates or in the keys."""
        own = self._trees[root.uuid] if root else []
        keys = {uuid for provider in own for uuid in provider.aggregates}.union(sharing_keys)
        sharing = {
            provider.uuid: replace(provider, root_uuid=provider.uuid, parent_uuid=None)
            for key in keys
            for provider in self._sharing.get(key, ())
            if root is None or provider.root_uuid != root.uuid
        }
        return NodeDraft(node, [*own, *sharing.values()], root, capabilities)

    def removals(self, nodes: Mapping[str, Provider | None]) -> list[TreeEdit]:
        """Return the edits that remove every node but these."""
        kept = {root.uuid for root in nodes.values() if root}
        return [
            TreeEdit(name, [], {p.uuid: p.generation for p in self._trees[root.uuid]})
            for name, root in self._roots.items()
            if root.uuid not in kept
        ]


def _as_uuid(name: str) -> str | None:
    try:
        return check_uuid(name)
    except ValueError:
        return None
