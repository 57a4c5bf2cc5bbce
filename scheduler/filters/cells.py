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


class CellReachable(Filter):
    """A cell without its database cannot take a server, and its hosts' health is not known."""

    reason = Reason("cell.unreachable", "the bridge cannot read the database of the host's cell")

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        lost = {cell.uuid for cell in hosts.index.cells.values() if cell.unreachable}
        return hosts.where(lambda host: host.cell_uuid not in lost, CellReachable)


class DevicesAreCounted(Filter):
    """Nova counts free devices in a table that no claim of ours could hold them in."""

    reason = Reason(
        "pci.untracked",
        "kilonova places the PCI devices of Nova's hosts only through Placement "
        "(pci_in_placement), and places no SR-IOV ports",
    )

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        cells = hosts.index.cells
        return hosts.where(lambda host: host.cell_uuid not in cells, DevicesAreCounted)
