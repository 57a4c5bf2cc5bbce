"""Whether the servers of any one host, aggregate or zone could be evacuated to the rest."""

from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase

from ....objects.errors import InvalidRequest
from ....objects.messages.plans import DomainKind, Loss, Survival
from ...filters.base import Reason
from .planner import Planner
from .residents import Resident

MAX_EVACUATIONS = 200_000
MAX_NAMED = 10_000

_LOST = Reason("host.lost", "the host is lost too")


async def survival(planner: Planner, kinds: Sequence[DomainKind], pattern: str | None) -> Survival:
    """Try the loss of each failure domain of these kinds whose name matches the pattern."""
    domains = {kind: _domains(planner, kind, pattern) for kind in kinds}
    for name, rows in domains.get("zone", {}).items():
        if domains.get("aggregate", {}).get(name) == rows:  # it is the zone itself
            del domains["aggregate"][name]
    every = [rows for of_kind in domains.values() for rows in of_kind.values()]
    if pattern and not every:
        raise InvalidRequest(f"No {' or '.join(domains)} has a name that matches {pattern!r}.")
    if (count := int(sum(planner.index.consumers[rows].sum() for rows in every))) > MAX_EVACUATIONS:
        raise InvalidRequest(
            f"This would try {count} evacuations, and one answer takes {MAX_EVACUATIONS}. "
            "Ask about one kind of loss, or about the names that match a pattern."
        )
    await planner.residents.read_all(sorted({row for rows in every for row in rows}))

    losses: list[Loss] = []
    named = 0
    for kind, of_kind in domains.items():
        for name, rows in of_kind.items():
            await planner.sandbox.throttle()
            mark, allowed = planner.mark(), ~planner.mask(rows)
            servers = list(filter(_is_server, await planner.residents.read_all(rows)))
            if left := await planner.move_all(servers, allowed):
                stranded = await planner.reasons(left[: MAX_NAMED - named], allowed, _LOST)
                losses.append(Loss(kind, name, len(servers), len(left), stranded))
                named += len(stranded)
            planner.undo(mark)
    losses.sort(key=lambda loss: (kinds.index(loss.kind), -loss.stranded_count, loss.name))
    return Survival(not losses, {kind: len(each) for kind, each in domains.items()}, losses)


def _is_server(resident: Resident) -> bool:
    """Leave out a migration, whose server is counted where it is going."""
    return resident.name.uuid == resident.uuid


def _domains(planner: Planner, kind: DomainKind, pattern: str | None) -> dict[str, list[int]]:
    scopes = planner.scopes
    found: defaultdict[str, list[int]] = defaultdict(list)
    if kind == "host":
        for row in scopes.nodes.tolist():
            found[planner.residents.host(row).name].append(row)
    else:
        for name, rows in (scopes.zones if kind == "zone" else scopes.aggregates).items():
            found[name] = rows.tolist()
    return {
        name: rows for name, rows in found.items() if rows and fnmatchcase(name, pattern or "*")
    }
