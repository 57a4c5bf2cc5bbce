"""The order of the benchmark. Each fleet is loaded once, and then measured in several runs.

In a run, one contender is driven at a time: stock, then kilonova with the floor under it.
"""

import contextlib
import json
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from kilonova.testing import DatabaseServer, Services

from . import fleet
from .bridged import Bridged
from .contenders import KILONOVA, Contender, Kilonova, Testbed, floor
from .measure import Effort, Measurement, ScenarioRunner
from .scenarios import MAX_INSTANCES_FOR_STOCK, Scenario
from .stock import deployment
from .stock.environment import StockEnvironment


@dataclass(frozen=True)
class Benchmark:
    """Measures scenarios on one or more fleets."""

    testbed: Testbed
    servers: Mapping[str, DatabaseServer]  # kilonova's, by the name of the contender on each
    stock: StockEnvironment
    folder: Path
    runs: int
    effort: Effort
    stock_effort: Effort | None  # None leaves stock out
    with_bridge: bool = False
    began: float = field(default_factory=time.monotonic)

    def measure(self, hosts: int, scenarios: Sequence[Scenario]) -> Iterator[Measurement]:
        scenarios = [scenario.fitted_to(hosts) for scenario in scenarios]
        for kind in dict.fromkeys(each.fleet for each in scenarios):
            sharing = [each for each in scenarios if each.fleet == kind]
            folder = self.folder / f"{hosts}-hosts-{sharing[0].name}"
            folder.mkdir()
            yield from self._on_fleet(fleet.generate(hosts, *kind), folder / "fleet.json", sharing)

    def _on_fleet(
        self, contents: fleet.Json, fleet_file: Path, scenarios: list[Scenario]
    ) -> Iterator[Measurement]:
        runner = self._prepare(contents, fleet_file, scenarios)
        beside_stock, is_nfv = [s for s in scenarios if s.beside_stock], scenarios[0].nfv
        kilonovas = [] if is_nfv else [self._load(name, fleet_file) for name in self.servers]
        bridged = None
        if is_nfv or (self.with_bridge and beside_stock):
            self._say("bridged: loading the fleet into Nova and Placement, and copying Placement")
            bridged = Bridged(self.testbed, self.stock, fleet_file, fleet_file.with_name("bridged"))

        with self._stocks(fleet_file, beside_stock) as stocks:
            for run in range(self.runs):
                self._say(f"run {run + 1} of {self.runs}")
                yield from self._stock(runner, stocks, beside_stock)
                for kilonova in kilonovas:
                    yield from self._kilonova(runner, kilonova, scenarios)
                if kilonovas:
                    yield from self._floor(runner, fleet_file.with_name("floor"), scenarios)
                if bridged:
                    results = self._bridged(runner, bridged, beside_stock)
                    yield from (replace(r, contender=KILONOVA) if is_nfv else r for r in results)

    def _prepare(
        self, contents: fleet.Json, fleet_file: Path, scenarios: list[Scenario]
    ) -> ScenarioRunner:
        self._say(f"{len(contents['hosts']):,} hosts: recording the calls of Nova's client")
        fleet_file.write_text(json.dumps(contents))
        smaller = [scenario.at_most(MAX_INSTANCES_FOR_STOCK) for scenario in scenarios]
        shapes = {shape for scenario in (*scenarios, *smaller) for shape in scenario.shapes}
        shapes.update(shape for scenario in scenarios for shape in scenario.preparation)
        templates = self.stock.record(list(shapes), self.testbed.broker.create_bus(), self.folder)
        return ScenarioRunner(self.testbed, contents, templates)

    def _load(self, name: str, fleet_file: Path) -> Kilonova:
        self._say(f"{name}: loading the fleet")
        folder = fleet_file.with_name(name)
        return Kilonova(self.testbed, fleet_file, folder, name, self.servers[name])

    @contextlib.contextmanager
    def _stocks(self, fleet_file: Path, scenarios: list[Scenario]) -> Iterator[list[Contender]]:
        """Keep stock running through the runs, as it is slow to start and they hardly fill it."""
        if not (self.stock_effort and scenarios):
            yield []
            return
        testbed, stock = self.testbed, self.stock
        with Services(fleet_file.with_name("stock")) as services:
            self._say("stock: loading the fleet")
            nova = deployment.load(testbed, stock, fleet_file, services)
            self._say("stock: starting")
            stocks = [deployment.start_scheduler(testbed, stock, fleet_file, services, nova)]
            if any(scenario.headline for scenario in scenarios):
                stocks.append(deployment.start_tuned_scheduler(testbed, stock, services, nova))
            yield stocks

    def _stock(
        self, runner: ScenarioRunner, stocks: list[Contender], scenarios: list[Scenario]
    ) -> Iterator[Measurement]:
        for scenario in scenarios:
            for contender in stocks if scenario.headline else stocks[:1]:
                assert self.stock_effort
                smaller = scenario.at_most(MAX_INSTANCES_FOR_STOCK)
                yield self._measure(runner, contender, smaller, self.stock_effort)

    def _kilonova(
        self, runner: ScenarioRunner, kilonova: Kilonova, scenarios: list[Scenario]
    ) -> Iterator[Measurement]:
        """Start from the fleet as it was loaded, unless a baseline's processes can go on."""
        together = defaultdict(list)
        for each in scenarios:
            together[each.schedulers, each.weighers, each.baseline or each.name].append(each)
        for (schedulers, weighers, _), sharing in together.items():
            with kilonova.serving(schedulers, weighers) as contender:
                for scenario in sharing:
                    yield self._measure(runner, contender, scenario, self.effort)

    def _floor(
        self, runner: ScenarioRunner, folder: Path, scenarios: list[Scenario]
    ) -> Iterator[Measurement]:
        for scenario in scenarios:
            if scenario.headline:
                # It answers several times as many calls in a second, so it needs less time.
                effort = replace(self.effort, seconds=self.effort.seconds / 4)
                with floor(self.testbed, runner.last_results[scenario.name], folder) as canned:
                    yield self._measure(runner, canned, scenario, effort)

    def _bridged(
        self, runner: ScenarioRunner, bridged: Bridged, scenarios: list[Scenario]
    ) -> Iterator[Measurement]:
        for scenario in scenarios:
            with bridged.serving(scenario.schedulers) as contender:
                yield self._measure(runner, contender, scenario, self.effort)

    def _measure(
        self, runner: ScenarioRunner, contender: Contender, scenario: Scenario, effort: Effort
    ) -> Measurement:
        pids = ", ".join(str(process.pid) for process in contender.processes)
        self._say(f"{contender.name}: {scenario.name} (pid {pids})")
        return runner.measure(contender, scenario, effort)

    def _say(self, message: str) -> None:
        print(f"[{time.monotonic() - self.began:4.0f} s] {message}", file=sys.stderr, flush=True)
