"""Measures what nova-compute and nova-conductor ask of Placement all day, beside stock."""

import asyncio
import json
import statistics
import sys
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import uvloop
from kilonova.testing import MariaDB

from . import fleet, meters, placements, tables
from .placements import Placement, StockPlacement
from .report_client import Node, ReportClient
from .spread import Spread
from .stock.environment import StockEnvironment
from .tables import Table

MIXES = {"quiet": ReportClient.quiet, "busy": ReportClient.busy}
IN_FLIGHT = 32


@dataclass(frozen=True)
class Phase:
    """The figures of one mix of requests at one concurrency, in one run."""

    mix: str
    in_flight: int
    server: str
    requests: int
    per_second: float
    p50_ms: float
    service_cpu_ms: float  # for a request
    database_cpu_ms: float

    @property
    def cpu_ms(self) -> float:
        return self.service_cpu_ms + self.database_cpu_ms


class Computes:
    """A fleet's hosts, which take turns to send their requests to one Placement."""

    def __init__(self, placement: Placement, database: MariaDB, contents: fleet.Json) -> None:
        self._placement, self._database = placement, database
        self._waiting = deque(Node.all_of(contents))

    def measure(self, mix: str, in_flight: int, seconds: float) -> Phase:
        name = self._placement.name
        print(f"{name}: {mix}, {in_flight} in flight", file=sys.stderr, flush=True)
        families = (self._placement.process, self._database.process)
        before, began = [meters.cpu_seconds([each]) for each in families], time.perf_counter()
        times = uvloop.run(self._drive(mix, in_flight, began + seconds))
        elapsed = time.perf_counter() - began
        service, database = (
            1000 * (meters.cpu_seconds([each]) - start) / len(times)
            for each, start in zip(families, before, strict=True)
        )
        count, p50 = len(times), 1000 * statistics.median(times)
        return Phase(mix, in_flight, name, count, count / elapsed, p50, service, database)

    async def _drive(self, mix: str, in_flight: int, deadline: float) -> list[float]:
        async def take_turns(seed: int) -> list[float]:
            client = ReportClient(self._placement, seed)
            while not client.seconds or time.perf_counter() < deadline:
                node = self._waiting.popleft()
                await MIXES[mix](client, node)
                self._waiting.append(node)
            client.connection.close()
            return client.seconds

        each = await asyncio.gather(*map(take_turns, range(in_flight)))
        return [seconds for times in each for seconds in times]


def measure(
    hosts: int, runs: int, seconds: float, environment: StockEnvironment, folder: Path
) -> Iterator[Phase]:
    contents, fleet_file = fleet.generate(hosts), folder / "fleet.json"
    fleet_file.write_text(json.dumps(contents))
    with MariaDB("--innodb-buffer-pool-size=2G") as database:
        stock = StockPlacement(environment, database, fleet_file)
        with (
            stock.serving("stock", {}) as theirs,
            placements.kilonova(database, fleet_file) as ours,
        ):
            stock.load()
            both = [Computes(each, database, contents) for each in (theirs, ours)]
            for computes in both:
                computes.measure("busy", 4, 0)  # to warm up
            meters.wait_until_idle([database.process])
            for _ in range(runs):
                for mix in MIXES:
                    yield from (each.measure(mix, IN_FLIGHT, seconds) for each in both)
                    yield from (each.measure(mix, 1, seconds / 2) for each in both)


def summary(phases: Sequence[Phase]) -> dict[str, Table]:
    runs = defaultdict(list)
    for phase in phases:
        runs[phase.mix, phase.in_flight, phase.server].append(phase)
    figures: list[dict[str, tables.Cell]] = []
    ratios: list[dict[str, tables.Cell]] = []
    for (mix, in_flight, server), ours in runs.items():
        figures.append(
            {
                "Hosts are": mix,
                "In flight": in_flight,
                "Server": server,
                "Requests/s": Spread.of(each.per_second for each in ours),
                "p50, ms": Spread.of(each.p50_ms for each in ours),
                "CPU of the service, ms": Spread.of(each.service_cpu_ms for each in ours),
                "CPU of the database, ms": Spread.of(each.database_cpu_ms for each in ours),
            }
        )
        if server != "stock":
            pairs = list(zip(ours, runs[mix, in_flight, "stock"], strict=True))
            ratios.append(
                {
                    "Hosts are": mix,
                    "In flight": in_flight,
                    "Requests/s": Spread.of(a.per_second / b.per_second for a, b in pairs),
                    "p50": Spread.of(b.p50_ms / a.p50_ms for a, b in pairs),
                    "CPU of both": Spread.of(b.cpu_ms / a.cpu_ms for a, b in pairs),
                }
            )
    return {
        "speed": Table("Speed, and the CPU time of a request.", figures),
        "against_stock": Table("Times better than stock.", ratios),
    }


def main() -> None:
    parser = placements.parser("reporting", __doc__)
    add = parser.add_argument
    add("--runs", type=int, default=3, help="for the median and range of a figure (%(default)s)")
    add("--seconds", type=float, default=5, help="of each phase under load (%(default)s)")
    args = parser.parse_args()
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    with placements.prepared(parser, args) as (stock, folder):
        phases = list(measure(args.hosts, args.runs, args.seconds, stock, folder))
    tables.publish(summary(phases), phases, args.json)


if __name__ == "__main__":
    main()
