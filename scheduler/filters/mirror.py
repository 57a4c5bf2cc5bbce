"""What cannot be vouched for on hosts that a bridge mirrors from Nova."""

from ...providers import Hosts, Mask
from ..request.query import Query
from .base import Filter, Reason


class CellAnswers(Filter):
    """A cell without its database cannot take a server, and its hosts' health is not known."""

    reason = Reason("cell.unreachable", "the bridge cannot read the database of the host's cell")

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        lost = {cell.uuid for cell in hosts.index.cells.values() if cell.unreachable}
        return hosts.where(lambda host: host.cell_uuid not in lost, CellAnswers)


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
