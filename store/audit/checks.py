"""The audit's checks, which all read one snapshot. Work that is under way is not a fault."""

import contextlib
import enum
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import orjson

from ...objects import read_spec
from ...objects.errors import InvalidRequest, KilonovaError
from ...objects.messages.servers import Status
from ...objects.primitives import with_flavor
from ...objects.spec_view import SpecView
from ...providers.numa.request import request_of
from ...providers.provider import Allocations, Usage
from ...providers.request.from_spec import resource_request
from ...providers.server_group import AFFINITY, ANTI_AFFINITY
from ..allocations import ledger
from ..allocations.overcommit import excess
from ..records import MIGRATION, Migration, Server, Step
from ..store import Store
from .snapshot import AuditSnapshot, take_snapshot


class Check(enum.StrEnum):
    """The rules that the audit checks."""

    USAGE = "usage"  # the totals equal the sum of the claims
    CAPACITY = "capacity"  # no claim went past capacity
    CLAIM = "claim"  # each server's claim matches its host and its flavor
    OWNER = "owner"  # no claim of ours lacks an owner
    GROUP = "group"  # the groups' policies hold
    OPERATION = "operation"  # a server in a transitional state has a step that will end it


@dataclass(frozen=True, slots=True, order=True)
class AuditFault:
    """One record that breaks a rule."""

    check: Check
    uuid: str  # of the provider, consumer, server or group at fault
    message: str


async def audit(store: Store) -> list[AuditFault]:
    """Return every fault in the store, sorted. Nothing is changed or locked."""
    snapshot = await take_snapshot(store)
    return sorted([*_providers(snapshot), *_owners(snapshot), *_servers(snapshot)])


def _providers(snapshot: AuditSnapshot) -> Iterator[AuditFault]:
    """Check each provider's totals against its claims, and its claims against its capacity."""
    claimed: defaultdict[str, Counter[str]] = defaultdict(Counter)
    consumers: Counter[str] = Counter()
    for allocations in snapshot.allocations.values():
        consumers.update({p.root_uuid for p in map(snapshot.providers.get, allocations) if p})
        for uuid, resources in allocations.items():
            claimed[uuid].update(resources)
    busy = Counter(root for action in snapshot.open_actions for root in action.busy_roots)

    for uuid in claimed.keys() - snapshot.providers.keys():
        yield AuditFault(
            Check.USAGE, uuid, "There are claims on this provider, which does not exist."
        )
    for uuid, provider in snapshot.providers.items():
        usage, name = snapshot.usages.get(uuid) or Usage(uuid), provider.name
        figures = [
            *((c, usage.used.get(c, 0), claimed[uuid][c]) for c in {*usage.used, *claimed[uuid]}),
            ("consumers", usage.consumers, consumers[uuid]),
        ]
        if usage.instances is None:  # otherwise the figure is Nova's
            figures.append(("builds and moves", usage.io_ops, busy[uuid]))
        for what, recorded, actual in figures:
            if recorded != actual:
                message = f'"{name}" records {recorded} {what}, but its rows add up to {actual}.'
                yield AuditFault(Check.USAGE, uuid, message)
        shrunk = snapshot.overcommits[uuid].amounts if uuid in snapshot.overcommits else {}
        for what, over in excess(provider, Usage(uuid, claimed[uuid])).items():
            if (unexplained := over - shrunk.get(what, 0)) > 0:
                yield AuditFault(
                    Check.CAPACITY,
                    uuid,
                    f'"{name}" is {unexplained} {what} past its capacity, and no shrinking is on '
                    "record. A claim overcommitted it, unless service version 1 shrank it.",
                )


def _owners(snapshot: AuditSnapshot) -> Iterator[AuditFault]:
    """Find claims of ours that have no owner. Other callers' consumers are not judged."""
    for uuid in snapshot.allocations:
        consumer, server = snapshot.consumers.get(uuid), snapshot.servers.get(uuid)
        migrating = (
            consumer and consumer.type == MIGRATION and consumer.claim_key in snapshot.servers
        )
        if consumer is None:
            problem = "These allocations have no consumer."
        elif server and server.host_uuid is None and uuid not in snapshot.operations:
            problem = f"The server is {server.status} and on no host, but holds a claim."
        elif server is None and uuid in snapshot.created:
            problem = "The claim's server has no record."
        elif uuid not in snapshot.migrations and (
            migrating or uuid in snapshot.claiming_migrations
        ):
            problem = "The migration has ended, but still holds a claim."
        else:
            continue
        yield AuditFault(Check.OWNER, uuid, problem)


def _servers(snapshot: AuditSnapshot) -> Iterator[AuditFault]:
    """Check each server's operation and claim, and the policy of each group."""
    groups: defaultdict[tuple[str, str, int], dict[str, set[str]]] = defaultdict(dict)
    for uuid, server in snapshot.servers.items():
        operation = snapshot.operations.get(uuid)
        migration = snapshot.migrations.get(operation.uuid) if operation else None
        if not operation and server.status not in (Status.ACTIVE, Status.ERROR, Status.DELETED):
            message = f"The server is in {server.status}, with no operation to end that."
            yield AuditFault(Check.OPERATION, uuid, message)
        if server.status is Status.DELETED:
            continue
        try:
            spec = _read(server.request_spec)
            if migration and operation:
                problems = list(_of_move(snapshot, server, migration, operation.step))
            else:
                problems = list(_at_rest(snapshot, server, spec))
        except (KilonovaError, ValueError) as error:
            yield AuditFault(Check.CLAIM, uuid, f"The server's request cannot be read: {error}")
            continue
        yield from (AuditFault(Check.CLAIM, uuid, problem) for problem in problems)
        if spec.group and spec.group.uuid:
            hosts = snapshot.hosts_of(uuid) | (
                snapshot.hosts_of(migration.uuid) if migration else set()
            )
            groups[spec.group.uuid, spec.group.policy, spec.group.max_per_host][uuid] = hosts
    for (uuid, policy, most), members in groups.items():
        yield from (
            AuditFault(Check.GROUP, uuid, text) for text in _of_group(policy, most, members)
        )


def _at_rest(snapshot: AuditSnapshot, server: Server, spec: SpecView) -> Iterator[str]:
    if server.host_uuid is None:  # a build may hold the scheduler's claim before it has a host
        if server.status is Status.ACTIVE and not server.is_shelved:
            yield "The server is ACTIVE on no host."
        return
    node = snapshot.providers.get(server.node_uuid or "")
    if node is None or node.host_uuid != server.host_uuid:
        yield "The server's node is not one of its host's."
    else:
        yield from _of_claim(
            snapshot, "server", snapshot.allocations.get(server.uuid), node.uuid, spec
        )


def _of_move(
    snapshot: AuditSnapshot, server: Server, migration: Migration, step: Step
) -> Iterator[str]:
    old = _read(with_flavor(server.request_spec, migration.old_flavor))
    source, destination = migration.source, migration.destination
    # Once a move is being undone, the server has the source's claim again.
    returned = step is Step.RESTORE or (
        step in (Step.DISCARD, Step.DESTROY) and migration.uuid not in snapshot.allocations
    )
    if source.node_uuid in snapshot.providers:  # else that host's service has been deleted
        whose, uuid = ("server", server.uuid) if returned else ("migration", migration.uuid)
        yield from _of_claim(snapshot, whose, snapshot.allocations.get(uuid), source.node_uuid, old)
    if destination and destination.node_uuid in snapshot.providers and not returned:
        new = _read(with_flavor(server.request_spec, migration.new_flavor))
        held = ledger.overlaid(snapshot.allocations.get(server.uuid, {}), migration.pooled)
        yield from _of_claim(snapshot, "server", held, destination.node_uuid, new)
    if server.node_uuid not in {end.node_uuid for end in (source, destination) if end}:
        yield "The server is on neither end of its move."


def _of_claim(
    snapshot: AuditSnapshot, whose: str, held: Allocations | None, node_uuid: str, spec: SpecView
) -> Iterator[str]:
    node = snapshot.providers[node_uuid]
    if not held:
        yield f'The {whose} holds no claim on "{node.name}".'
        return
    for provider in filter(None, map(snapshot.providers.get, held)):
        if provider.root_uuid != node_uuid and not provider.is_pool:
            yield f'The {whose} belongs on "{node.name}", but has a claim on "{provider.name}".'
    totals: Counter[str] = Counter()
    for resources in held.values():
        totals.update(resources)
    wanted = resource_request(spec).totals()
    if totals["PCPU"]:  # a pinned guest holds VCPU on a host that has no PCPU for it
        with contextlib.suppress(InvalidRequest):  # a fleet's server may have any topology
            wanted = request_of(spec).resources.totals()
    # A server from before its bare-metal node had a class is given that class, whatever it asked.
    whole_node = any(
        name.startswith("CUSTOM_") and name not in wanted and inventory.total == 1 == totals[name]
        for name, inventory in node.inventories.items()
    )
    # The host chooses a PCI device's resource class, and an adopted device may have no claim.
    others = sum(amount for name, amount in totals.items() if name not in wanted)
    matches = all(totals[name] == amount for name, amount in wanted.items())
    if not (whole_node or (matches and others <= _devices(spec))):
        yield f"The {whose} holds {_amounts(totals)}, but its flavor asks for {_amounts(wanted)}."


def _devices(spec: SpecView) -> int:
    aliases = dict(spec.flavor.extra_specs).get("pci_passthrough:alias", "")
    ports = sum(request.count for request in spec.pci_requests if not request.alias_name)
    return ports + sum(map(int, re.findall(r":\s*([0-9]{1,9})", aliases)))


def _of_group(policy: str, most: int, members: Mapping[str, set[str]]) -> Iterator[str]:
    placed = {uuid: hosts for uuid, hosts in members.items() if hosts}
    counts = Counter(host for hosts in placed.values() for host in hosts)
    if policy == AFFINITY and len(placed) > 1 and len(counts) > 1:
        yield f"The affinity group is split over the hosts {', '.join(sorted(counts))}."
    for host, count in counts.items():
        if policy == ANTI_AFFINITY and count > most:
            there = ", ".join(sorted(uuid for uuid, hosts in placed.items() if host in hosts))
            yield f"The anti-affinity group may have {most} on the host {host}, but has {there}."


def _read(spec: str) -> SpecView:
    return read_spec(orjson.loads(spec))


def _amounts(resources: Mapping[str, int]) -> str:
    return ", ".join(f"{amount} {name}" for name, amount in sorted(resources.items()))
