"""Filters for hosts in Nova's cells, which exist only where a bridge mirrors a Nova deployment."""

from ...providers import Hosts, Mask
from ..request.query import Query
from .base import Filter, Reason


class CellEnabled(Filter):
    """Hosts whose cell is enabled.

    A disabled cell takes no server from outside, but its own still move and are rebuilt in it.
    """

    reason = Reason("cell.disabled", "the host's cell is disabled")

    def applies(self, query: Query) -> bool:
        wanted = query.destination
        return not (wanted and wanted.cell_uuid and not wanted.allow_cross_cell_move)

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        def find(every: Hosts) -> Mask:
            closed = {cell.uuid for cell in every.index.cells.values() if cell.disabled}
            return every.where(lambda host: host.cell_uuid not in closed)

        return hosts.remembered(CellEnabled, find)


class CellReachable(Filter):
    """Hosts whose cell's database can be read.

    Without it a cell cannot take a server, and its hosts' health is not known.
    """

    reason = Reason("cell.unreachable", "the bridge cannot read the database of the host's cell")

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        lost = {cell.uuid for cell in hosts.index.cells.values() if cell.unreachable}
        return hosts.where(lambda host: host.cell_uuid not in lost, CellReachable)
