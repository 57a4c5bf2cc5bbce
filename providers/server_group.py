"""A server group's policy. The scheduler filters by it, and the ledger checks it again."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..objects.spec_view import GroupView
from .names import check_uuids

AFFINITY = "affinity"
ANTI_AFFINITY = "anti-affinity"
SOFT_AFFINITY = "soft-affinity"
SOFT_ANTI_AFFINITY = "soft-anti-affinity"


@dataclass(frozen=True, slots=True)
class ServerGroup:
    """A server group and its policy.

    Its members are the consumers that were claimed under ``uuid``, and those in ``members``.
    """

    uuid: str | None
    policy: str
    max_per_host: int = 1
    members: frozenset[str] = frozenset()

    @classmethod
    def of(cls, view: GroupView) -> "ServerGroup":
        uuid = check_uuids([view.uuid], "The group's uuid")[0] if view.uuid else None
        members = check_uuids(view.members, "The group's members")
        return cls(uuid, view.policy, view.max_per_host, frozenset(members))

    @property
    def is_hard(self) -> bool:
        """Whether the policy rules hosts out, rather than only ranking them."""
        return self.policy in (AFFINITY, ANTI_AFFINITY)

    def allows(self, host_uuid: str, members_by_host: Mapping[str, int]) -> bool:
        """Say whether one more member may go on a host, given where the others are."""
        if self.policy == ANTI_AFFINITY:
            return members_by_host.get(host_uuid, 0) < self.max_per_host
        if self.policy == AFFINITY:
            return not members_by_host or host_uuid in members_by_host
        return True
