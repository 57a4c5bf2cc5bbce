"""Rolling maintenance: emptying some hosts in waves, each as large as the spare room allows."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from ....objects.messages.diagnostics import UnmovableServer
from ....objects.messages.plans import RollingPlan, Wave
from ....providers import FloatArray
from .drain import DRAINING
from .loads import Loads
from .planner import Planner
from .residents import Resident


async def waves(
    planner: Planner,
    rows: Sequence[int],
    done: Collection[str],
    max_hosts: int | None,
    max_waves: int | None,
) -> RollingPlan:
    """Plan waves for the hosts of these nodes, apart from those that are named as done."""
    rows_of: defaultdict[str, list[int]] = defaultdict(list)
    for row in rows:
        rows_of[planner.residents.host(row).name].append(row)
    waiting = {name: rows_of[name] for name in sorted(rows_of.keys() - done)}
    await planner.residents.read_all(row for each in waiting.values() for row in each)

    planned: list[Wave] = []
    while waiting and len(planned) != max_waves:
        if not (hosts := await _next_wave(planner, waiting, max_hosts)):
            stuck = [s for each in waiting.values() for s in await _blocking(planner, each)]
            return RollingPlan(sorted(rows_of), planned, list(waiting), stuck, planner.moved_by)
        planned.append(Wave(sorted(hosts), await planner.take_moves()))
        for name in hosts:
            del waiting[name]
    return RollingPlan(sorted(rows_of), planned, [], [], planner.moved_by)


async def _next_wave(
    planner: Planner, waiting: dict[str, list[int]], max_hosts: int | None
) -> list[str]:
    """Add hosts to a wave, those with the fewest servers first, while the rest have room."""
    loads, counts = Loads(planner.index), planner.index.consumers
    order = sorted(waiting, key=lambda name: counts[waiting[name]].sum())
    # A server that goes to a waiting host must move again, so those come last.
    penalty, allowed = np.zeros(len(planner.index.roots)), ~planner.mask([])
    for turn, name in enumerate(order):
        penalty[waiting[name]] = 2 * (len(order) - turn)

    def cost(server: Resident) -> FloatArray:
        return loads.packing_cost(server) + penalty

    wave: list[str] = []
    for name in order:
        await planner.sandbox.throttle()
        allowed[rows := waiting[name]] = False
        servers = await planner.residents.read_all(rows)
        if await planner.move_all(servers, allowed, cost, or_none=True):
            allowed[rows] = True
            continue
        wave.append(name)
        if len(wave) == max_hosts:
            break
    return wave


async def _blocking(planner: Planner, rows: list[int]) -> list[UnmovableServer]:
    """Return the servers that would stay, if only these nodes were drained."""
    mark, allowed = planner.mark(), ~planner.mask(rows)
    servers = await planner.residents.read_all(rows)
    left = await planner.move_all(servers, allowed, Loads(planner.index).packing_cost)
    stuck = await planner.reasons(left, allowed, DRAINING)
    planner.undo(mark)
    return stuck
