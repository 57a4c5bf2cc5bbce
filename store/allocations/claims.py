"""The scheduler's changes: claiming the hosts that it chose, and locating other instances."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ...objects.errors import Conflict, Superseded
from ...providers.index.host_counts import HostCounts
from ...providers.numa.topology import PendingNumaClaim
from ...providers.provider import Allocations
from ...providers.request.model import Candidate
from ...providers.server_group import ServerGroup
from ..engine.unit_of_work import Prefetch, UnitOfWork
from ..records import INSTANCE, Consumer, Step
from . import groups, ledger, numa

Choices: TypeAlias = list[tuple[Candidate, ...]]
"""For each instance: the claimed candidate, then its alternates."""


class AlreadyClaimed(Conflict):
    """An instance in one part of a request holds a claim, so the request cannot go in parts."""


@dataclass(frozen=True, slots=True)
class Claimant:
    """The request that a claim is for. A repeat with the same key claims nothing more."""

    key: str
    instance_uuids: tuple[str, ...]
    project_id: str
    user_id: str
    epoch: int | None = None  # set by our conductor, whose key is its operation's UUID
    sums_in_place: bool = False  # the caller keeps both sizes of a same-host resize in one claim
    check_caller: Callable[[], None] = lambda: None  # raises if nobody waits for the answer now
    is_part: bool = False  # these are only some of the request's instances, and must be new
    replaces_parts: bool = False  # claims under this key are parts, not the source of a move

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.consumers.update(self.instance_uuids)
        if self.epoch is not None:
            prefetch.fences.update(self.instance_uuids)

    def apply(self, unit: UnitOfWork) -> Choices | None:
        """Return the answer that this request was given before, if any."""
        if self.epoch is not None:
            for uuid in self.instance_uuids:
                operation = unit.operations.get(uuid)
                if operation is None or (operation.uuid, operation.epoch, operation.step) != (
                    self.key,
                    self.epoch,
                    Step.SCHEDULE,
                ):
                    raise Superseded(f"The server {uuid} is no longer waiting for this request.")
        consumers = [unit.consumers.get(uuid) for uuid in self.instance_uuids]
        if self.is_part and any(consumers):
            raise AlreadyClaimed("An instance of the request holds a claim already.")
        answered = [c.choices for c in consumers if c and c.claim_key == self.key]
        return answered if len(answered) == len(consumers) else None


@dataclass(frozen=True, slots=True)
class Claim:
    """Claim each instance's first choice: all of them, or none."""

    claimant: Claimant
    choices: Choices
    group: ServerGroup | None = None
    listed: frozenset[str] = frozenset()  # hosts that the caller says have a member
    guest: PendingNumaClaim | None = None  # what each instance takes of its node's cells and pools

    def declare(self, prefetch: Prefetch) -> None:
        self.claimant.declare(prefetch)
        groups.declare_admission(prefetch, self.group)
        for choices in self.choices:
            prefetch.providers.add(choices[0].root_uuid)
            prefetch.providers.update(choices[0].allocations)
            if self.guest:
                prefetch.topologies.add(choices[0].root_uuid)

    def apply(self, unit: UnitOfWork) -> Choices:
        claimant, group = self.claimant, self.group
        if earlier := claimant.apply(unit):
            return earlier
        claimant.check_caller()  # the wait for the database's lock may have been long
        if group:
            nodes = [choices[0].root_uuid for choices in self.choices]
            groups.admit(unit, group, claimant.instance_uuids, nodes, self.listed)
        for uuid, choices in zip(claimant.instance_uuids, self.choices, strict=True):
            allocations = choices[0].allocations
            # Nova claims at a microversion that has no types, which leaves a type as it was.
            kind = None if claimant.epoch is None else INSTANCE
            before = unit.consumers.get(uuid)
            is_own_part = claimant.replaces_parts and before and before.claim_key == claimant.key
            if before and claimant.epoch is None and not is_own_part:
                allocations = merged(before.allocations, allocations, claimant.sums_in_place)
                kind = before.type
            consumer = Consumer(
                uuid,
                claimant.project_id,
                claimant.user_id,
                group_uuid=group.uuid if group else None,
                claim_key=claimant.key,
                choices=choices,
                type=kind,
                allocations=allocations,
            )
            ledger.allocate(unit, consumer)
            if self.guest:
                guest = self.guest.served_by(choices[0].mappings)
                numa.reserve(unit, choices[0].root_uuid, uuid, guest)
        return self.choices


@dataclass(frozen=True, slots=True)
class GiveBack:
    """Free one part of a request that failed, unless a repeat has since been claimed whole."""

    claimant: Claimant  # of the whole request
    instance_uuids: Sequence[str]

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.consumers.update(self.instance_uuids, self.claimant.instance_uuids[-1:])

    def apply(self, unit: UnitOfWork) -> None:
        def is_claimed(uuid: str) -> bool:
            consumer = unit.consumers.get(uuid)
            return consumer is not None and consumer.claim_key == self.claimant.key

        if not is_claimed(self.claimant.instance_uuids[-1]):
            for uuid in filter(is_claimed, self.instance_uuids):
                ledger.release(unit, uuid)


def merged(source: Allocations, destination: Allocations, sums_in_place: bool) -> Allocations:
    """Return what an instance holds while it moves, as Nova computes it.

    A provider that both ends use is charged once, with the amounts that it has given already.
    """
    if not (sums_in_place and destination.keys() <= source.keys()):
        return {**destination, **source}
    return {
        uuid: dict(Counter(resources) + Counter(destination.get(uuid, {})))
        for uuid, resources in source.items()
    }


@dataclass(frozen=True, slots=True)
class Locations:
    """The UUIDs of the hosts on which a group's members and other instances are."""

    members: HostCounts  # how many of the group's other members each has
    instances: Mapping[str, set[str]]  # where each instance that was asked about is
    is_complete: bool = True  # whether each other member that the group lists was found


@dataclass(frozen=True, slots=True)
class Locate:
    """Find the other members of a request's group, and the instances that its hints name."""

    group: ServerGroup | None
    own: Sequence[str]
    others: Sequence[str]

    def declare(self, prefetch: Prefetch) -> None:
        groups.declare_members(prefetch, self.group)
        prefetch.consumers.update(self.own, self.others)
        prefetch.fences.update(self.others)
        prefetch.locations.update(self.own, self.others)

    def apply(self, unit: UnitOfWork) -> Locations:
        instances = {uuid: groups.hosts_of(unit, uuid) for uuid in (*self.own, *self.others)}
        if (group := self.group) is None:
            return Locations(HostCounts(), instances)
        missing = unit.group_members[group.uuid].unplaced & group.members
        members = groups.members_by_host(unit, group, self.own)
        return Locations(members, instances, is_complete=missing.issubset(self.own))
