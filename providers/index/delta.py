"""The changes that the store's feed hands to an index."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..details import NodeDetails
from ..host import AggregateInfo, Cell, Host
from ..numa.topology import NodeTopology
from ..provider import Provider, Usage


@dataclass(frozen=True, slots=True)
class IndexDelta:
    """The records that changed, as they stood at ``revision``. A removed one maps to None."""

    revision: int
    whole: bool = False  # this is everything: forget what came before
    providers: Mapping[str, Provider | None] = field(default_factory=dict)
    hosts: Mapping[str, Host | None] = field(default_factory=dict)
    aggregates: Mapping[str, AggregateInfo | None] = field(default_factory=dict)
    usages: Sequence[Usage] = ()
    cells: Mapping[str, Cell | None] = field(default_factory=dict)
    topologies: Mapping[str, NodeTopology | None] = field(default_factory=dict)
    details: Mapping[str, NodeDetails | None] = field(default_factory=dict)
