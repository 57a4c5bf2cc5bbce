"""The Query: what filters and weighers see of a request, whichever form it came in."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from ...objects.errors import InvalidRequest
from ...objects.spec_view import DestinationView, FlavorView, ImageView, PciRequestView
from ...providers.index.host_counts import HostCounts
from ...providers.numa.topology import NumaGuest
from ...providers.request.model import ResourceRequest
from ...providers.server_group import ServerGroup


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Where the servers are that a request wants to be near, or far from. Hosts are UUIDs."""

    group: ServerGroup | None = None
    # The group's other members. Each pick is added, so that a batch sees its own.
    members: HostCounts = field(default_factory=HostCounts)
    hinted: Mapping[str, set[str]] = field(default_factory=dict)  # by the name of the hint
    listed: frozenset[str] = frozenset()  # hosts with a member that only the caller knows of


@dataclass(frozen=True, slots=True)
class Query:
    """The constraints on one instance. Equal queries share their ranking of the hosts."""

    resources: ResourceRequest
    flavor: FlavorView
    image: ImageView | None = None
    zone: str | None = None
    # Only a request whose devices are also request groups keeps its ``request_id``.
    pci_requests: tuple[PciRequestView, ...] = ()
    ceilings: tuple[tuple[str, int], ...] = ()  # the most that a host may have in use afterwards
    destination: DestinationView | None = None
    force_hosts: tuple[str, ...] = ()
    force_nodes: tuple[str, ...] = ()
    ignore_hosts: tuple[str, ...] = ()
    tried: tuple[tuple[str | None, str | None], ...] = ()
    # Nodes that the ledger has turned down for good, each with its reason. It happens in a move,
    # where the claim is added to one that the scheduler does not see.
    turned_down: tuple[tuple[str, str], ...] = ()
    rebuild: bool = False  # a new image on the same host, which needs no more resources
    skip_filters: bool = False
    neighbours: Neighbours | None = None
    pci_aliases: tuple[tuple[str, int], ...] = ()  # devices that only the flavor names
    boots_from_volume: bool = False
    guest: NumaGuest | None = None  # its NUMA cells
    fallback: ResourceRequest | None = None  # the resources, with VCPU in place of PCPU
    # These two, and ``hints``, would split the cache for nothing, so equality leaves them out. When
    # a rule reads them, ``Pipeline.keyed`` copies them into ``identity``, which counts.
    project_id: str | None = field(default=None, compare=False)
    image_id: str | None = field(default=None, compare=False)
    identity: tuple[Hashable, ...] = ()
    # New fields go last, as a plugin's tests may give the others by position.
    pci_policy: str | None = None  # the flavor's or image's NUMA affinity policy for its aliases
    segments: tuple[frozenset[str], ...] = ()  # a host must reach one of each set
    hints: Mapping[str, tuple[str, ...]] = field(default_factory=dict, compare=False)

    def hint(self, name: str) -> str | None:
        """Return a scheduler hint that takes one value, or None if it was not given."""
        if len(values := self.hints.get(name, ())) > 1:
            raise InvalidRequest(f"The hint {name!r} takes one value, not {len(values)}.")
        return values[0] if values else None

    @property
    def group(self) -> ServerGroup | None:
        return self.neighbours.group if self.neighbours else None
