"""Where the members of one server group are, counted by host as they are added and removed."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import NamedTuple

from ...providers.index.host_counts import HostCounts


class Member(NamedTuple):
    """One instance of a server group. While it moves, it has two hosts."""

    hosts: tuple[str, ...]
    claims: tuple[str, ...]  # its consumer and its migration's, if claimed under the group's UUID


class GroupMembers:
    """A group's members as they are stored, before the edits of the present transaction."""

    def __init__(self, group_uuid: str | None) -> None:
        self.group_uuid = group_uuid
        self.by_uuid: dict[str, Member] = {}
        self.by_host = HostCounts()
        self.unclaimed: set[str] = set()  # these are members only for a request that lists them
        self.unplaced: set[str] = set()

    def put(self, uuid: str, member: Member) -> None:
        self.remove(uuid)
        self.by_uuid[uuid] = member
        self.by_host.add(member.hosts)
        if not member.claims:
            self.unclaimed.add(uuid)
        if not member.hosts:
            self.unplaced.add(uuid)

    def remove(self, uuid: str) -> None:
        if member := self.by_uuid.pop(uuid, None):
            self.by_host.add(member.hosts, -1)
            self.unclaimed.discard(uuid)
            self.unplaced.discard(uuid)

    def affected_by(self, changed: Mapping[str, Iterable[str]]) -> set[str]:
        """Return those of a feed entry's ``instances`` that are members, or may have joined."""
        known = self.by_uuid.keys() & chain.from_iterable(changed.values())
        return known.union(changed.get(self.group_uuid, ())) if self.group_uuid else known
