"""Fetching the members of server groups. Of a large group, only those that changed are read."""

from collections.abc import Iterable

from ..engine.sql import Statements
from ..engine.unit_of_work import Prefetch, UnitOfWork
from ..feed import Feed, FeedPosition
from .group_members import GroupMembers
from .groups import claims_under, find_members

LARGE_GROUP = 32  # members. To fetch fewer costs about as much as to read the feed
MAX_CACHED_MEMBERS = 100_000


class GroupCache:
    """The members of the large groups that were last used, each as of some entry of the feed.

    A transaction brings a group up to its own revision before it looks at it, so the answer is
    the one that fetching every member would give. Only one transaction at a time may use a cache.
    """

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._recent: dict[str | None, tuple[GroupMembers, FeedPosition]] = {}

    async def fetch(self, statements: Statements, unit: UnitOfWork, prefetch: Prefetch) -> None:
        """Fetch all that a batch has declared, and fill in ``unit.group_members``."""
        # The batch may edit these, and a member's hosts are then worked out from all of its rows.
        named = prefetch.consumers | prefetch.servers | prefetch.fences | prefetch.locations
        groups = []
        for uuid, lists in prefetch.members_of.items():
            members, position, stale = await self._take(statements, uuid)
            if uuid and position is None:
                prefetch.groups.add(uuid)
            stale.update(*(listed.difference(members.by_uuid) for listed in lists))
            stale.update(members.by_uuid.keys() & named)
            _declare(prefetch, members, stale)
            groups.append((members, position, stale))
        await unit.fetch(statements, prefetch)

        # The rows that came may belong to further members.
        fetched, rest = _instances_in(unit), Prefetch()
        for members, _, stale in groups:
            stale.update(claims_under(unit, members.group_uuid), members.by_uuid.keys() & fetched)
            _declare(rest, members, stale)
        await unit.fetch(statements, rest)

        for members, position, stale in groups:
            for uuid, member in find_members(unit, members.group_uuid, stale).items():
                members.put(uuid, member)
            for uuid in members.unclaimed.difference(*prefetch.members_of[members.group_uuid]):
                members.remove(uuid)
            unit.group_members[members.group_uuid] = members
            is_large = len(members.by_uuid) >= LARGE_GROUP
            if is_large and (position := position or await self._feed.position(statements)):
                self._keep(members, position)

    async def _take(
        self, statements: Statements, group_uuid: str | None
    ) -> tuple[GroupMembers, FeedPosition | None, set[str]]:
        """Return a group's known members, the feed's end, and the instances to read again.

        The group leaves the cache, so a transaction that fails cannot leave it half updated.
        """
        if group_uuid in self._recent:
            members, position = self._recent.pop(group_uuid)
            most = len(members.by_uuid)  # after more entries, it is quicker to fetch every member
            if found := await self._feed.instances_since(statements, position, most):
                changes, position = found
                return members, position, set().union(*map(members.affected_by, changes))
        return GroupMembers(group_uuid), None, set()

    def _keep(self, members: GroupMembers, position: FeedPosition) -> None:
        size = len(members.by_uuid) + sum(len(m.by_uuid) for m, _ in self._recent.values())
        while self._recent and size > MAX_CACHED_MEMBERS:
            oldest, _ = self._recent.pop(next(iter(self._recent)))
            size -= len(oldest.by_uuid)
        self._recent[members.group_uuid] = members, position


def _declare(prefetch: Prefetch, members: GroupMembers, uuids: Iterable[str]) -> None:
    """Ask for every row that tells where some instances are."""
    for uuid in uuids:
        known = members.by_uuid.get(uuid)
        prefetch.consumers.update((uuid, *known.claims) if known else (uuid,))
        prefetch.fences.add(uuid)
        prefetch.locations.add(uuid)


def _instances_in(unit: UnitOfWork) -> set[str]:
    """Return the instances of which a unit has a claim or an operation."""
    claiming = {uuid for each in unit.consumers for uuid in (each.uuid, each.instance_uuid)}
    return claiming.union(operation.server_uuid for operation in unit.operations)
