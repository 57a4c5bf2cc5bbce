"""Nova's cells."""

from ...providers import Hosts, Mask
from ..request.query import Query
from .base import Filter, Reason


class CellEnabled(Filter):
    """A disabled cell takes no server from outside. Its own still move and are rebuilt in it."""

    reason = Reason("cell.disabled", "the host's cell is disabled")

    def applies(self, query: Query) -> bool:
        wanted = query.destination
        return not (wanted and wanted.cell_uuid and not wanted.allow_cross_cell_move)

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        def find(every: Hosts) -> Mask:
            closed = {cell.uuid for cell in every.index.cells.values() if cell.disabled}
            return every.where(lambda host: host.cell_uuid not in closed)

        return hosts.remembered(CellEnabled, find)
