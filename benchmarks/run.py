"""The order of a run: for each fleet, stock, then kilonova, then the floor. One runs at a time."""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from . import fleet
from .bridged import Bridged
from .contenders import Kilonova, Testbed, floor
from .measure import Effort, Measurement, ScenarioRunner
from .scenarios import DEFAULT, MAX_INSTANCES_FOR_STOCK, Scenario
from .stock import deployment
from .stock.environment import StockEnvironment


@dataclass(frozen=True)
class Run:
    """One run of the benchmark, over one or more fleets."""

    testbed: Testbed
    stock: StockEnvironment
    folder: Path
    effort: Effort
    stock_effort: Effort | None  # None leaves stock out
    with_bridge: bool = False
    began: float = field(default_factory=time.monotonic)

    def measure(self, hosts: int, scenarios: Sequence[Scenario]) -> Iterator[Measurement]:
        # Alternates come from hosts that the request has not used, so it must leave some.
        scenarios = [scenario.at_most(hosts // 10) for scenario in scenarios]
        for kind in dict.fromkeys(each.fleet for each in scenarios):
            sharing = [each for each in scenarios if each.fleet == kind]
            folder = self.folder / f"{hosts}-hosts-{sharing[0].name}"
            folder.mkdir()
            fleet_file = folder / "fleet.json"
            runner = self._prepare(fleet.generate(hosts, *kind), fleet_file, sharing)
            if self.stock_effort:
                yield from self._stock(runner, fleet_file, sharing, self.stock_effort)
            if sharing[0].nfv:
                bridged = self._bridged(runner, fleet_file, sharing)
                yield from (replace(each, contender="kilonova") for each in bridged)
                continue
            yield from self._kilonova(runner, fleet_file, sharing)
            if self.with_bridge:
                yield from self._bridged(runner, fleet_file, [s for s in sharing if not s.weighers])

    def _prepare(
        self, contents: fleet.Json, fleet_file: Path, scenarios: list[Scenario]
    ) -> ScenarioRunner:
        self._say(f"{len(contents['hosts']):,} hosts: recording the calls of Nova's client")
        fleet_file.write_text(json.dumps(contents))
        smaller = [scenario.at_most(MAX_INSTANCES_FOR_STOCK) for scenario in scenarios]
        shapes = {shape for scenario in (*scenarios, *smaller) for shape in scenario.shapes}
        templates = self.stock.record(list(shapes), self.testbed.broker.create_bus(), self.folder)
        return ScenarioRunner(self.testbed, contents, templates)

    def _stock(
        self, runner: ScenarioRunner, fleet_file: Path, scenarios: list[Scenario], effort: Effort
    ) -> Iterator[Measurement]:
        self._say("stock: loading the fleet")
        folder = fleet_file.with_name("stock")
        with deployment.serving(self.testbed, self.stock, fleet_file, folder) as contender:
            default = None
            for scenario in scenarios:
                if default and scenario.shapes == DEFAULT.shapes:
                    # Only kilonova's side differs, so stock has been measured this way already.
                    yield replace(default, scenario=scenario.name)
                    continue
                self._say(f"stock: {scenario.name}")
                result = runner.measure(
                    contender, scenario.at_most(MAX_INSTANCES_FOR_STOCK), effort
                )
                if scenario.headline:
                    default = result
                yield result

    def _kilonova(
        self, runner: ScenarioRunner, fleet_file: Path, scenarios: list[Scenario]
    ) -> Iterator[Measurement]:
        self._say("kilonova: loading the fleet")
        kilonova = Kilonova(self.testbed, fleet_file, fleet_file.with_name("kilonova"))
        for scenario in scenarios:
            with kilonova.serving(scenario.schedulers, scenario.weighers) as contender:
                pids = ", ".join(str(process.pid) for process in contender.processes)
                self._say(f"kilonova: {scenario.name} (pid {pids})")
                yield runner.measure(contender, scenario, self.effort)
            if scenario.headline:
                self._say("floor")
                with floor(
                    self.testbed, runner.last_result, fleet_file.with_name("floor")
                ) as canned:
                    yield runner.measure(canned, scenario, self.effort)

    def _bridged(
        self, runner: ScenarioRunner, fleet_file: Path, scenarios: list[Scenario]
    ) -> Iterator[Measurement]:
        self._say("bridged: loading the fleet into Nova and Placement, and copying Placement")
        bridged = Bridged(self.testbed, self.stock, fleet_file, fleet_file.with_name("bridged"))
        for scenario in scenarios:
            with bridged.serving(scenario.schedulers) as contender:
                self._say(f"bridged: {scenario.name}")
                yield runner.measure(contender, scenario, self.effort)

    def _say(self, message: str) -> None:
        print(f"[{time.monotonic() - self.began:4.0f} s] {message}", file=sys.stderr, flush=True)
