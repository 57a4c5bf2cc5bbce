"""One call of ``select_destinations``, checked and ready to be placed."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from ...objects.errors import InvalidRequest
from ...objects.spec_view import SpecView
from ...providers import Hosts
from ...providers.index.index import Index
from ...providers.names import check_uuids
from ...providers.server_group import AFFINITY, SOFT_AFFINITY, ServerGroup
from ...rpc import Context
from ...rpc.wire.envelope import new_id
from ...store.allocations.claims import Claimant, Locate, Locations
from ...store.records import UNKNOWN_OWNER
from .from_spec import query_for
from .query import Neighbours, Query

MAX_INSTANCES = 10_000

_NEIGHBOUR_HINTS = ("same_host", "different_host")


@dataclass(frozen=True, slots=True)
class SelectRequest:
    """A query, how many instances it is for, and who claims their resources."""

    spec: SpecView
    query: Query
    count: int
    alternates: int
    claimant: Claimant | None  # None if nothing is to be claimed
    locate: Locate | None  # None if it does not matter where other servers are
    project: str  # whose turn it takes
    check_caller: Callable[[], None]  # raises Unavailable once the caller has given up

    @classmethod
    def read(
        cls,
        context: Context,
        spec: SpecView,
        instance_uuids: list[str] | None,
        alternates: int,
        sums_in_place: bool = False,
    ) -> "SelectRequest":
        """Check a call's arguments and build its request, or raise InvalidRequest."""
        count = len(instance_uuids) if instance_uuids else spec.num_instances
        if not 1 <= count <= MAX_INSTANCES:
            raise InvalidRequest(f"A request is for 1 to {MAX_INSTANCES} instances, not {count}.")
        uuids = _distinct_uuids(instance_uuids or [])
        query = query_for(spec)
        project, claimant = spec.project_id or context.project_id, None
        if uuids and not query.rebuild:
            ours = context.operation is not None and context.epoch is not None
            claimant = Claimant(
                (context.operation if ours else context.msg_id) or new_id(),
                uuids,
                _owner(project),
                _owner(spec.user_id or context.user_id),
                context.epoch if ours else None,
                sums_in_place,
                context.check_caller,
            )
        locate, project = _locate(spec, uuids), project or UNKNOWN_OWNER
        return cls(spec, query, count, alternates, claimant, locate, project, context.check_caller)

    def without(self, root_uuid: str, reason: str) -> "SelectRequest":
        """Return the request with a node excluded, after the ledger has turned that node down."""
        turned_down = (*self.query.turned_down, (root_uuid, reason))
        return replace(self, query=replace(self.query, turned_down=turned_down))

    def on_segments(self, segments: tuple[frozenset[str], ...]) -> "SelectRequest":
        """Return the request, confined to the hosts that reach its routed networks."""
        return replace(self, query=replace(self.query, segments=segments))

    def among(self, found: Locations, index: Index, pending: Counter[str]) -> Query:
        """Return the query with its neighbours. ``pending`` counts members not yet committed."""
        assert self.locate is not None
        members = found.members.copy()
        for host, count in pending.items():
            members[host] += count
        listed = members.absent(self._listed_hosts(found, index))
        members.add(listed)
        hinted = {
            hint: set().union(*(found.instances[uuid.lower()] for uuid in self.spec.hints[hint]))
            for hint in _NEIGHBOUR_HINTS
            if self.spec.hints.get(hint)
        }
        neighbours = Neighbours(self.locate.group, members, hinted, listed)
        return replace(self.query, neighbours=neighbours)

    def _listed_hosts(self, found: Locations, index: Index) -> frozenset[str]:
        """Return the hosts on which the caller says that the group has other members.

        It may know of members that hold no claim here, and of hosts that we lack. Such a host
        is given by a name that no UUID equals, so that it binds an affinity group all the same.
        """
        if self.locate is None or (group := self.spec.group) is None or not group.hosts:
            return frozenset()
        listed = _uuids_of(group.hosts, Hosts(index))
        # The list has the instance's own host too, and a member that was not found may share it.
        # That ties an affinity group there. Under anti-affinity, staying puts nobody closer.
        if not found.is_complete and group.policy in (AFFINITY, SOFT_AFFINITY):
            return listed
        own = set[str]().union(*(found.instances[uuid] for uuid in self.locate.own))
        return listed - own if own else listed


def _uuids_of(names: Collection[str], hosts: Hosts) -> frozenset[str]:
    """Return the UUIDs of the hosts with these names. An unknown name stands for itself."""
    exact = hosts.uuids_by_name()
    try:
        return frozenset(map(exact.__getitem__, names))
    except KeyError:
        others = (hosts.uuids_named(name) or {f"?{name}"} for name in set(names).difference(exact))
        return frozenset(filter(None, map(exact.get, names))).union(*others)


def _locate(spec: SpecView, uuids: tuple[str, ...]) -> Locate | None:
    """Return the lookup of the servers that a spec's group and hints refer to, if any."""
    hinted = [uuid for hint in _NEIGHBOUR_HINTS for uuid in spec.hints.get(hint, ())]
    if spec.group is None and not hinted:
        return None
    group = ServerGroup.of(spec.group) if spec.group else None
    own = uuids or check_uuids([spec.instance_uuid] if spec.instance_uuid else [], "instance_uuid")
    return Locate(group, own, check_uuids(hinted, "The hints same_host and different_host"))


def _distinct_uuids(texts: list[str]) -> tuple[str, ...]:
    uuids = check_uuids(texts, "instance_uuids")
    if len(set(uuids)) < len(uuids):
        raise InvalidRequest("instance_uuids names an instance twice.")
    return uuids


def _owner(identifier: str | None) -> str:
    if identifier and (len(identifier) > 255 or not identifier.isprintable()):
        raise InvalidRequest("A project or user id has at most 255 printable characters.")
    return identifier or UNKNOWN_OWNER
