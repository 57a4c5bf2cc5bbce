"""The rules of the ledger. Every change to a claim goes through ``allocate``."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from ...objects.errors import ClaimRefused, NoValidHost
from ...providers.provider import Allocations
from ...providers.server_group import AFFINITY, ServerGroup
from ..engine.unit_of_work import Prefetch, UnitOfWork
from ..records import MIGRATION, Consumer
from . import numa


class WrongSize(ClaimRefused):
    """The provider would refuse this amount however much were free, so trying again is useless."""

    def __init__(self, message: str, root_uuid: str = "") -> None:
        super().__init__(message)
        self.root_uuid = root_uuid


def allocate(unit: UnitOfWork, consumer: Consumer, *, check: bool = True) -> None:
    """Make a consumer hold exactly its allocations, and keep the usage totals in step.

    Only what it does not hold already is checked, so a provider whose capacity has shrunk keeps
    its consumers. A consumer with no allocations is removed.
    """
    before = unit.consumers.get(consumer.uuid)
    held = before.allocations if before else {}
    if held != consumer.allocations:
        _count(unit, held, -1)
        if check:
            _check_capacity(unit, consumer.allocations, held)
        _count(unit, consumer.allocations, +1)
        if held:
            left = _roots(unit, held) - _roots(unit, consumer.allocations)
            numa.release(unit, left, consumer.uuid)
    if not consumer.allocations:
        unit.consumers.delete(consumer.uuid)
    elif before is None:
        unit.consumers.put(consumer)
    elif (consumer := replace(consumer, generation=before.generation)) != before:
        unit.consumers.put(replace(consumer, generation=before.generation + 1))


def release(unit: UnitOfWork, consumer_uuid: str) -> None:
    """Remove a consumer with all of its allocations, if it exists."""
    if consumer := unit.consumers.get(consumer_uuid):
        allocate(unit, replace(consumer, allocations={}))


def overlaid(allocations: Allocations, changes: Allocations) -> Allocations:
    """Return allocations with some amounts replaced or added."""
    return {**allocations, **{u: {**allocations.get(u, {}), **r} for u, r in changes.items()}}


def declare_group(prefetch: Prefetch, group: ServerGroup | None) -> None:
    """Ask for the rows that are needed to find the hosts of a server group's members."""
    if group:
        prefetch.consumers.update(group.members)
        prefetch.fences.update(group.members)
        prefetch.locations.update(group.members)
        prefetch.groups.update([group.uuid] if group.uuid else [])


def members_by_host(
    unit: UnitOfWork, group: ServerGroup, apart_from: Collection[str]
) -> Counter[str]:
    """Count a group's members on each host. One that is moving counts on both of its hosts."""
    return Counter(host for hosts in _hosts_of_members(unit, group, apart_from) for host in hosts)


def members_to_join(
    unit: UnitOfWork, group: ServerGroup, apart_from: Collection[str]
) -> Counter[str]:
    """Count a group's members on each host, for a claim that is about to be made.

    A move may end on either of its hosts, so joining it on one could split an affinity group. That
    is refused with ``NoValidHost``.
    """
    members = _hosts_of_members(unit, group, apart_from)
    if group.policy == AFFINITY and len(members) == 1 and len(members[0]) > 1:
        raise NoValidHost(
            "The affinity group's other server is moving between two hosts. "
            "Try again when that move has ended, or has been confirmed or reverted."
        )
    return Counter(host for hosts in members for host in hosts)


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


def admit(unit: UnitOfWork, group: ServerGroup, members: Counter[str], node_uuid: str) -> None:
    """Count one more member on a node's host, if the group's policy allows it there."""
    node = unit.providers.get(node_uuid)
    if node is None or node.host_uuid is None:
        raise ClaimRefused(f"The node {node_uuid} has been removed.")
    if not group.allows(node.host_uuid, members):
        raise ClaimRefused(f'The {group.policy} policy of the group rules out "{node.name}".')
    members[node.host_uuid] += 1


def _hosts_of_members(
    unit: UnitOfWork, group: ServerGroup, apart_from: Collection[str]
) -> list[set[str]]:
    """Return the hosts of each member that has any."""
    members = defaultdict(set, {uuid: hosts_of(unit, uuid) for uuid in group.members})
    for consumer in unit.consumers.where("group_uuid", group.uuid) if group.uuid else ():
        member = consumer.claim_key if consumer.type == MIGRATION else None
        members[member or consumer.uuid] |= hosts_of(unit, consumer.uuid)
    excluded = set(apart_from)
    return [hosts for uuid, hosts in members.items() if hosts and uuid not in excluded]


def _check_capacity(unit: UnitOfWork, wanted: Allocations, held: Allocations) -> None:
    for uuid, resources in wanted.items():
        provider = unit.providers.get(uuid)
        if provider is None:
            raise ClaimRefused(f"The provider {uuid} does not exist.")
        used = unit.usage(uuid).used
        for name, amount in resources.items():
            inventory = provider.inventories.get(name)
            if inventory is None:
                raise ClaimRefused(f'"{provider.name}" has no {name}.')
            if amount == held.get(uuid, {}).get(name):
                continue
            if not inventory.allows_size(amount):
                raise WrongSize(
                    f'"{provider.name}" gives {name} from {inventory.min_unit} to '
                    f"{inventory.max_unit} in steps of {inventory.step_size}, not {amount}.",
                    provider.root_uuid,
                )
            if (free := inventory.capacity - used.get(name, 0)) < amount:
                raise ClaimRefused(
                    f'"{provider.name}" has {max(free, 0)} {name} free, and {amount} is needed.'
                )


def _count(unit: UnitOfWork, allocations: Allocations, sign: int) -> None:
    """Add allocations to the usage totals, or with a ``sign`` of -1 take them off."""
    roots = _roots(unit, allocations)
    for uuid in roots.union(allocations):
        usage = unit.usage(uuid)
        unit.usages.put(usage.plus(allocations.get(uuid, {}), sign, sign * (uuid in roots)))


def _roots(unit: UnitOfWork, provider_uuids: Iterable[str]) -> set[str]:
    return {unit.providers[uuid].root_uuid for uuid in provider_uuids}
