"""Every provider tree, as records. The index derives its columns from these."""

from ..provider import Provider, Usage


class Forest:
    """Every provider and its usage, by UUID and by tree."""

    def __init__(self) -> None:
        self.providers: dict[str, Provider] = {}
        self.usages: dict[str, Usage] = {}
        self.trees: dict[str, dict[str, Provider]] = {}  # members by UUID, under their root's
        self.sharing: dict[str, Provider] = {}  # the sharing providers, by UUID

    def put(self, provider: Provider) -> None:
        self._detach(provider.uuid)
        self.providers[provider.uuid] = provider
        self.trees.setdefault(provider.root_uuid, {})[provider.uuid] = provider
        if provider.is_pool:
            self.sharing[provider.uuid] = provider

    def remove(self, uuid: str) -> None:
        self._detach(uuid)
        self.usages.pop(uuid, None)

    def usage(self, uuid: str) -> Usage:
        return self.usages.get(uuid) or Usage(uuid)

    def used(self, uuid: str, resource_class: str) -> int:
        usage = self.usages.get(uuid)
        return usage.used.get(resource_class, 0) if usage else 0

    def free(self, provider: Provider, resource_class: str) -> int:
        inventory = provider.inventories.get(resource_class)
        if inventory is None:
            return 0
        return max(0, inventory.capacity - self.used(provider.uuid, resource_class))

    def sharing_with(self, root_uuid: str) -> list[Provider]:
        """Return the sharing providers outside a tree that share an aggregate with a member."""
        members = self.trees[root_uuid].values()
        return [
            shared
            for shared in self.sharing.values()
            if shared.root_uuid != root_uuid
            and any(not shared.aggregates.isdisjoint(member.aggregates) for member in members)
        ]

    def _detach(self, uuid: str) -> None:
        if old := self.providers.pop(uuid, None):
            self.sharing.pop(uuid, None)
            del self.trees[old.root_uuid][uuid]
            if not self.trees[old.root_uuid]:
                del self.trees[old.root_uuid]
