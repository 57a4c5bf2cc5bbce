"""One replay of a trace, on one fleet and with one configuration."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ...objects import RequestSpec, read_spec
from ...objects.errors import NoValidHost
from ...objects.flavor import flavor_for
from ...providers import Hosts, Mask
from ...providers.index.index import Index
from ...providers.request.from_spec import resource_request
from ...providers.request.model import Candidate
from ...settings import Settings
from ..pipeline import Pipeline
from ..request.query import Query
from ..selector import HostSelector
from ..weighers.fragmentation import Size
from .trace import Trace, TraceEvent

_SAMPLES = 200


@dataclass(frozen=True)
class FirstRefusal:
    """The first create that found no host, and the share of each class that was then in use."""

    line: int
    time: float
    server: str
    use: dict[str, float]
    reason: str


@dataclass(frozen=True)
class Sample:
    """How a replay stood at one time of the trace."""

    time: float
    refused: int
    empty_hosts: int


@dataclass
class ReplayResult:
    """What a replay came to. ``stranded`` and ``empty_hosts`` are as the trace leaves them."""

    placed: int = 0
    refused: int = 0
    first_refusal: FirstRefusal | None = None
    stranded: dict[str, int] = field(default_factory=dict)  # free where no size of the trace fits
    empty_hosts: int = 0
    samples: list[Sample] = field(default_factory=list)


async def replay(
    index: Index,
    settings: Settings,
    trace: Trace,
    advance: Callable[[int], None] = lambda _: None,
    *,
    until_refused: bool = False,
) -> ReplayResult:
    """Place and delete the trace's servers on the index. Equal arguments give equal results."""
    pipeline = Pipeline(settings)
    selector = HostSelector(index, pipeline, np.random.default_rng(0))
    queries = {size: query_for_size(size, settings) for size in trace.sizes}
    pipeline.expect(queries.values())
    classes = sorted({name for size in trace.sizes for name, _ in size})
    placed: dict[str, Candidate] = {}
    result = ReplayResult()

    async def create(event: TraceEvent) -> None:
        selector.observe(queries[event.size], 1)
        try:
            [(placed[event.server],)] = await selector.choose(queries[event.size], 1, alternates=0)
            result.placed += 1
        except NoValidHost as refusal:
            result.refused += 1
            result.first_refusal = result.first_refusal or FirstRefusal(
                event.line, event.time, event.server, _use(index, classes), str(refusal)
            )

    step = -(-len(trace.events) // _SAMPLES)
    for start in range(0, len(trace.events), step):
        for event in (events := trace.events[start : start + step]):
            if event.is_create:
                await create(event)
            elif pick := placed.pop(event.server, None):
                index.hold_move_end(pick.root_uuid, pick.allocations, -1)
            index.settle()
        result.empty_hosts = _empty_hosts(index)
        result.samples.append(Sample(events[-1].time, result.refused, result.empty_hosts))
        advance(len(events))
        if until_refused and result.refused:
            return result

    unusable = index.is_node[index.all_rows].copy()
    for query in queries.values():
        unusable &= ~_passing(selector, query)
    result.stranded = {
        name: int(index.inventory(name).free[index.all_rows][unusable].sum()) for name in classes
    }
    return result


def query_for_size(size: Size, settings: Settings) -> Query:
    """Return the query of a flavor that asks for these amounts, and for nothing else."""
    spec = read_spec(RequestSpec(flavor=flavor_for("trace", size)).obj_to_primitive())
    return Query(resource_request(spec), spec.flavor, zone=settings.default.default_schedule_zone)


def _passing(selector: HostSelector, query: Query) -> Mask:
    passing: Mask = np.logical_and.reduce([mask for _, mask in selector.ranking(query).verdicts()])
    return passing


def _use(index: Index, classes: list[str]) -> dict[str, float]:
    fleet = Hosts(index)
    return {
        name: round(float(fleet.used(name).sum() / max(fleet.capacity(name).sum(), 1)), 4)
        for name in classes
    }


def _empty_hosts(index: Index) -> int:
    occupied = (index.host_of(index.roots[row]) for row in np.flatnonzero(Hosts(index).instances))
    return len(index.hosts) - len({host.uuid for host in occupied if host})
