"""The tables of the benchmark. A figure is the median of the runs, with their range.

A ratio is worked out within each run, and then given in the same way.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from . import bridged
from .contenders import FLOOR, KILONOVA
from .measure import Measurement
from .scenarios import DEFAULT, SCENARIOS
from .spread import Spread
from .stock.deployment import STOCK, TUNED
from .tables import Cell, Table

Figure = Callable[[Measurement], float | None]
Row = dict[str, Cell]

RATE = "Placed/s"
_SCENARIOS = {scenario.name: scenario for scenario in SCENARIOS}


@dataclass(frozen=True)
class Runs:
    """One contender's measurements of one scenario on one fleet, in the order of the runs."""

    scenario: str
    contender: str
    hosts: int
    measurements: list[Measurement]

    def names(self) -> Row:
        return {"Scenario": self.scenario, "Server": self.contender, "Hosts": self.hosts}

    def spread(self, figure: Figure) -> Spread | None:
        figures = self._figures(figure)
        return Spread.of(figures) if figures else None

    def over(self, other: "Runs", figure: Figure) -> Spread | None:
        """Return a figure as a ratio to another's. A short phase can show no CPU time at all."""
        ours, theirs = self._figures(figure), other._figures(figure)
        return Spread.of_ratios(ours, theirs) if ours and theirs and all(ours + theirs) else None

    def _figures(self, figure: Figure) -> list[float]:
        return [value for value in map(figure, self.measurements) if value is not None]


class Report:
    """Sorts measurements into runs, and makes the tables."""

    def __init__(self, measurements: Sequence[Measurement]) -> None:
        self._runs: dict[tuple[str, str, int], Runs] = {}
        for each in sorted(measurements, key=lambda each: list(_SCENARIOS).index(each.scenario)):
            key = (each.scenario, each.contender, each.hosts)
            self._runs.setdefault(key, Runs(*key, [])).measurements.append(each)

    def tables(self) -> dict[str, Table]:
        return {
            "speed": Table(
                "Speed. Times are in ms, and *alone* is one call at a time.",
                list(map(_speed, self._runs.values())),
            ),
            "cost": Table(
                "Cost. CPU time is in ms for a placement, at the best throughput.",
                list(map(_cost, self._runs.values())),
            ),
            "against_stock": Table("Times better than stock.", list(self._against_stock())),
            "against_baseline": Table(
                "As a ratio to a baseline. CPU time is that of the services, for a placement.",
                list(self._against_baselines()),
            ),
            "schedulers": Table(
                "More schedulers, and the revision row that every commit holds.",
                list(self._schedulers()),
            ),
        }

    def _against_stock(self) -> Iterator[Row]:
        for ours in self._runs.values():
            for name in () if ours.contender in (STOCK, TUNED) else (STOCK, TUNED):
                if stock := self._runs.get((ours.scenario, name, ours.hosts)):
                    yield _better(ours, stock)

    def _against_baselines(self) -> Iterator[Row]:
        for ours in self._runs.values():
            if baseline := _SCENARIOS[ours.scenario].baseline:
                yield _against(ours, self._runs[baseline, ours.contender, ours.hosts], baseline)
            elif ours.contender.startswith((KILONOVA, bridged.NAME)):
                name = FLOOR if ours.contender == KILONOVA else KILONOVA
                if other := self._runs.get((ours.scenario, name, ours.hosts)):
                    yield _against(ours, other, name)

    def _schedulers(self) -> Iterator[Row]:
        for ours in self._runs.values():
            scenario = _SCENARIOS[ours.scenario]
            is_ours = ours.contender.startswith(KILONOVA)
            if is_ours and (scenario is DEFAULT or scenario.schedulers > 1):
                one = self._runs[DEFAULT.name, ours.contender, ours.hosts]
                yield {
                    "Server": ours.contender,
                    "Hosts": ours.hosts,
                    "Schedulers": scenario.schedulers,
                    RATE: ours.spread(lambda m: m.busy.placements_per_second),
                    "Ratio": ours.over(one, lambda m: m.busy.placements_per_second),
                    "Commits/s": ours.spread(lambda m: m.busy.commits_per_second),
                    "Row locked, % of the time": ours.spread(lambda m: m.busy.locked_percent),
                    "Cores in use": ours.spread(lambda m: m.busy.cores),
                }


def _speed(runs: Runs) -> Row:
    return runs.names() | {
        "Instances a call": runs.measurements[0].instances_per_call,
        RATE: runs.spread(_rate),
        "In flight": runs.spread(lambda m: m.fastest.concurrency),
        "Calls": runs.spread(lambda m: m.fastest.calls),
        "p50": runs.spread(lambda m: m.fastest.p50_ms),
        "Calls alone": runs.spread(lambda m: m.one_at_a_time.calls),
        "p50 alone": runs.spread(_p50),
        "p99 alone": runs.spread(_p99),
    }


def _cost(runs: Runs) -> Row:
    return runs.names() | {
        "Services": runs.spread(_cpu),
        "Database": runs.spread(lambda m: m.fastest.cpu_ms_per_placement["database"]),
        "Broker": runs.spread(lambda m: m.fastest.cpu_ms_per_placement["broker"]),
        "Client": runs.spread(lambda m: m.fastest.cpu_ms_per_placement["client"]),
        "Services, alone": runs.spread(_cpu_alone),
        "Memory, MiB": runs.spread(lambda m: m.memory.total_mib),
        "Seconds to serving": runs.spread(lambda m: m.start_seconds),
    }


def _better(ours: Runs, stock: Runs) -> Row:
    alike = ours.measurements[0].instances_per_call == stock.measurements[0].instances_per_call
    return ours.names() | {
        "Than": stock.contender,
        RATE: ours.over(stock, _rate),
        "p50 alone": stock.over(ours, _p50) if alike else None,
        "p99 alone": stock.over(ours, _p99) if alike else None,
        "CPU of the services": stock.over(ours, _cpu),
        "Memory": stock.over(ours, lambda m: m.memory.total_mib),
    }


def _against(ours: Runs, baseline: Runs, name: str) -> Row:
    return ours.names() | {
        "Baseline": name,
        "CPU": ours.over(baseline, lambda m: m.busy.cpu_ms_per_placement["services"]),
        RATE: ours.over(baseline, lambda m: m.busy.placements_per_second),
        "CPU alone": ours.over(baseline, _cpu_alone),
        "p50 alone": ours.over(baseline, _p50),
    }


def _rate(measurement: Measurement) -> float:
    return measurement.fastest.placements_per_second


def _p50(measurement: Measurement) -> float:
    return measurement.one_at_a_time.p50_ms


def _p99(measurement: Measurement) -> float:
    return measurement.one_at_a_time.p99_ms


def _cpu(measurement: Measurement) -> float:
    return measurement.fastest.cpu_ms_per_placement["services"]


def _cpu_alone(measurement: Measurement) -> float:
    return measurement.one_at_a_time.cpu_ms_per_placement["services"]
