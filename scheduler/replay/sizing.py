"""Finds the fewest hosts of one shape that serve a whole trace."""

import contextlib
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from ...objects.errors import InvalidRequest
from ...providers import Hosts
from ...providers.host import Host
from ...providers.index.delta import IndexDelta
from ...providers.index.index import Index
from ...settings import Settings
from .run import replay
from .trace import Trace, TraceEvent

MAX_HOSTS = 100_000

Progress = Callable[[str, int], contextlib.AbstractContextManager[Callable[[int], None]]]


async def fewest_hosts(
    fleet: Index, shape: Host, settings: Settings, trace: Trace, progress: Progress
) -> int:
    """Return a number of empty copies of ``shape`` that refuses nothing, while one fewer does.

    Packing is not monotonic, so now and then a still smaller fleet would serve too.
    """

    async def serves(count: int) -> bool:
        with progress(f"Trying {count:,} hosts", len(trace.events)) as advance:
            index = _copies(fleet, shape, count)
            return not (await replay(index, settings, trace, advance, until_refused=True)).refused

    await _check_every_size_fits(fleet, shape, settings, trace)
    too_few = _lower_bound(_copies(fleet, shape, 1), trace) - 1
    step = max(1, too_few // 32)
    while not await serves(enough := min(too_few + step, MAX_HOSTS)):
        if enough == MAX_HOSTS:
            raise InvalidRequest(f"Even {MAX_HOSTS:,} hosts like {shape.name} refuse a server.")
        too_few, step = enough, 2 * step
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if await serves(middle) else (middle, enough)
    return enough


async def _check_every_size_fits(
    fleet: Index, shape: Host, settings: Settings, trace: Trace
) -> None:
    first: dict[object, TraceEvent] = {event.size: event for event in reversed(trace.events)}
    alone = [each for event in first.values() for each in (event, event._replace(is_create=False))]
    result = await replay(_copies(fleet, shape, 1), settings, Trace(alone, trace.sizes))
    if refusal := result.first_refusal:
        raise InvalidRequest(
            f"No number of hosts like {shape.name} serves the trace: the server on line "
            f"{refusal.line} does not fit on an empty one. {refusal.reason}"
        )


def _lower_bound(one_host: Index, trace: Trace) -> int:
    """Return the fewest hosts whose sum covers the peak demand for each class."""
    demand: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for event in trace.events:
        for name, amount in event.size:
            demand[name] += amount if event.is_create else -amount
            peak[name] = max(peak[name], demand[name])
    shared = {name for pool in one_host.forest.sharing.values() for name in pool.inventories}
    nodes, fleet = one_host.is_node[one_host.all_rows], Hosts(one_host)
    for name in shared & peak.keys():
        if peak[name] > fleet.capacity(name).sum() and not fleet.capacity(name)[nodes].any():
            raise InvalidRequest(f"The fleet's sharing providers have too little {name}.")
    own = peak.keys() - shared
    return max([1, *(math.ceil(peak[n] / fleet.capacity(n).sum()) for n in own)])


def _copies(fleet: Index, shape: Host, count: int) -> Index:
    """Return an empty fleet of ``count`` hosts like one, with the fleet's sharing providers."""
    every = fleet.forest.providers
    providers = {uuid: each for uuid, each in every.items() if each.host_uuid is None}
    tree = [each for each in every.values() if each.host_uuid == shape.uuid]
    hosts = {}
    for number in range(count):
        host = replace(shape, uuid=f"{number}", name=f"{shape.name}-{number}")
        hosts[host.uuid] = replace(host, disabled=False, forced_down=False)
        for each in tree:
            providers[f"{each.uuid}-{number}"] = replace(
                each,
                uuid=f"{each.uuid}-{number}",
                name=f"{each.name}-{number}",
                root_uuid=f"{each.root_uuid}-{number}",
                parent_uuid=each.parent_uuid and f"{each.parent_uuid}-{number}",
                host_uuid=host.uuid,
            )
    index = Index()
    index.apply(IndexDelta(0, True, providers, hosts, fleet.aggregates, cells=fleet.cells))
    return index
