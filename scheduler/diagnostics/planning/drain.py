"""Where the servers of some hosts would go, if those hosts were emptied all at once."""

from collections.abc import Sequence

from ....objects.errors import InvalidRequest
from ....objects.messages.diagnostics import DrainPlan
from ....objects.messages.plans import MAX_MOVES
from ...filters.base import Reason
from ..scopes import rows_named
from .planner import Planner

DRAINING = Reason("host.draining", "the host is being drained")


async def drain(planner: Planner, rows: Sequence[int]) -> DrainPlan:
    """Plan the moves that would empty these nodes. The weighers choose each destination."""
    allowed = ~planner.mask(rows)
    left = await planner.move_all(await planner.residents.read_all(rows), allowed)
    stuck = await planner.reasons(left, allowed, DRAINING)
    hosts = sorted({planner.residents.host(row).name for row in rows})
    return DrainPlan(hosts, await planner.take_moves(), stuck, planner.moved_by)


async def rows_to_drain(
    planner: Planner, hosts: Sequence[str], zones: Sequence[str], aggregates: Sequence[str]
) -> list[int]:
    """Return the nodes that any of these name, or refuse if they have too many servers."""
    index, scopes = planner.index, planner.scopes
    rows = {row for name in zones for row in scopes.zone(name).tolist()}
    rows.update(row for name in aggregates for row in scopes.aggregate(index, name).tolist())
    for name in hosts:
        await planner.sandbox.throttle()
        rows.update(rows_named(index, name, or_node=False))
    if (count := int(index.consumers[list(rows)].sum())) > MAX_MOVES:
        raise InvalidRequest(
            f"These hosts have {count} servers, and one plan takes {MAX_MOVES}. Drain fewer."
        )
    return sorted(rows)
