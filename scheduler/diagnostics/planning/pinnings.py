"""Where guests are pinned on the nodes of our own agents, as a plan's moves would leave them."""

from collections.abc import Iterable

from ....providers.numa.flavors import layout_of
from ....providers.numa.pinning import HeldPinning, NodePinnings, Pinning
from ....providers.request.model import Candidate
from ....store import Store
from ....store.queries.hardware import pinnings_of
from ...request.query import Query
from ..sandbox import Sandbox


class Pinnings:
    """Pins and unpins guests as their agents would, and keeps the index's topologies in step.

    Nova's nodes report only what is free, so they have no pinnings here.
    """

    def __init__(self, sandbox: Sandbox, store: Store) -> None:
        self._index, self._pipeline, self._store = sandbox.index, sandbox.pipeline, store
        self._asked: set[int] = set()
        self._nodes: dict[int, NodePinnings] = {}  # by row

    async def read(self, rows: Iterable[int]) -> None:
        """Read the pinnings of those nodes that have a topology, unless they are read already."""
        index = self._index
        wanted = {row for row in rows if row not in self._asked and index.numa.left(row)}
        self._asked |= wanted
        if wanted:
            found = await pinnings_of(self._store, [index.roots[row] for row in wanted])
            self._nodes |= {index.rows[node.uuid]: node for node in found}

    def on(self, row: int) -> dict[str, Pinning]:
        """Return the pinnings of a node that has been read, by server."""
        node = self._nodes.get(row)
        return {each.server_uuid: each.pinning for each in node.held} if node else {}

    async def choose(self, row: int, query: Query, pick: Candidate) -> Pinning | None:
        """Return the pinning that a node's agent would give a guest, or raise ClaimRefused."""
        await self.read([row])
        if (node := self._nodes.get(row)) is None:
            return None
        claimed = pick.allocations.get(node.uuid, {})
        if (layout := layout_of(query.flavor, query.image)) is None:
            return Pinning(devices=node.devices_in(claimed))
        packed = self._pipeline.settings.compute.packing_host_numa_cells_allocation_strategy
        return node.pin_claimed(layout, self._pipeline.devices(query), claimed, packed=packed)

    def put(self, row: int, server_uuid: str, pinning: Pinning | None) -> None:
        """Give a server a pinning on a node, or with None, take away the one that it has."""
        node = self._nodes[row]
        held = [each for each in node.held if each.server_uuid != server_uuid]
        node = node.holding([*held, HeldPinning(server_uuid, pinning)] if pinning else held)
        self._nodes[row] = node
        self._index.set_topology(node.uuid, node.topology())
