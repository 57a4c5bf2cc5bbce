"""The ledger's rules for server groups: where the members are, and where one more may go."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from ...objects.errors import ClaimRefused, NoValidHost
from ...providers.index.host_counts import HostCounts
from ...providers.server_group import AFFINITY, ServerGroup
from ..engine.unit_of_work import Prefetch, UnitOfWork
from .group_members import Member


def declare_members(prefetch: Prefetch, group: ServerGroup | None) -> None:
    """Ask for what ``members_by_host`` needs."""
    if group:
        prefetch.members_of.setdefault(group.uuid, []).append(group.members)


def declare_admission(prefetch: Prefetch, group: ServerGroup | None) -> None:
    """Ask for what ``admit`` needs, apart from the nodes. A soft policy needs nothing."""
    if group and group.is_hard:
        declare_members(prefetch, group)


def members_by_host(
    unit: UnitOfWork, group: ServerGroup, apart_from: Collection[str]
) -> HostCounts:
    """Count a group's members on each host. One that is moving counts on both of its hosts."""
    return _count(unit, group, apart_from)[0]


def admit(
    unit: UnitOfWork,
    group: ServerGroup,
    instance_uuids: Collection[str],
    node_uuids: Iterable[str],
    listed: frozenset[str] = frozenset(),
) -> None:
    """Raise ``ClaimRefused`` unless a group's policy allows its instances on these nodes.

    ``listed`` has the hosts on which the caller says that there is a member.
    """
    members, placed = _count(unit, group, instance_uuids) if group.is_hard else (HostCounts(), 0)
    # A move may end on either of its hosts, so joining it on one could split the group.
    if group.policy == AFFINITY and placed == 1 and len(members) > 1:
        raise NoValidHost(
            "The affinity group's other server is moving between two hosts. "
            "Try again when that move has ended, or has been confirmed or reverted."
        )
    if listed and not members:
        members[next(iter(listed))] = 1  # any one of them binds an affinity group
    for node_uuid in node_uuids:
        node = unit.providers.get(node_uuid)
        if node is None or node.host_uuid is None:
            raise ClaimRefused(f"The node {node_uuid} has been removed.")
        if node.host_uuid in listed:
            members[node.host_uuid] = max(members[node.host_uuid], 1)
        if not group.allows(node.host_uuid, members):
            raise ClaimRefused(f'The {group.policy} policy of the group rules out "{node.name}".')
        members[node.host_uuid] += 1


def hosts_of(unit: UnitOfWork, consumer_uuid: str) -> set[str]:
    """Return the hosts on which a consumer, or its migration, holds anything.

    For one of Nova's instances, the location that the bridge reported counts too.
    """
    operation = unit.operations.get(consumer_uuid)
    holders = (consumer_uuid, operation.uuid) if operation else (consumer_uuid,)
    consumers = filter(None, map(unit.consumers.get, holders))
    providers = (unit.providers[uuid] for each in consumers for uuid in each.allocations)
    hosts = {provider.host_uuid for provider in providers if provider.host_uuid}
    location = unit.locations.get(consumer_uuid)
    return hosts - location.vacated | location.hosts if location else hosts


def claims_under(unit: UnitOfWork, group_uuid: str | None) -> defaultdict[str, list[str]]:
    """Return, by instance, the fetched consumers that were claimed under a group's UUID."""
    claims = defaultdict(list)
    for consumer in unit.consumers.where("group_uuid", group_uuid) if group_uuid else ():
        claims[consumer.instance_uuid].append(consumer.uuid)
    return claims


def find_members(
    unit: UnitOfWork, group_uuid: str | None, uuids: Collection[str]
) -> dict[str, Member]:
    """Return where some instances are. All their rows must have been fetched."""
    claims, found = claims_under(unit, group_uuid if uuids else None), {}
    for uuid in uuids:
        hosts = {host for holder in {uuid, *claims[uuid]} for host in hosts_of(unit, holder)}
        found[uuid] = Member(tuple(hosts), tuple(claims[uuid]))
    return found


def _count(
    unit: UnitOfWork, group: ServerGroup, apart_from: Collection[str]
) -> tuple[HostCounts, int]:
    """Return how many members each host has, and how many members have a host.

    The stored counts are corrected for what this transaction has edited so far.
    """
    if (changed := unit.edited_instances()) is None:
        raise ClaimRefused("A node has just changed hosts, and may have members of the group.")
    stored = unit.group_members[group.uuid]
    edited = stored.affected_by(changed)
    by_host, placed = stored.by_host.copy(), len(stored.by_uuid) - len(stored.unplaced)
    for uuid in edited.union(apart_from, stored.unclaimed - group.members):
        if (member := stored.by_uuid.get(uuid)) and member.hosts:
            by_host.add(member.hosts, -1)
            placed -= 1
    for uuid, member in find_members(unit, group.uuid, edited.difference(apart_from)).items():
        if member.hosts and (member.claims or uuid in group.members):
            by_host.add(member.hosts)
            placed += 1
    return by_host, placed
