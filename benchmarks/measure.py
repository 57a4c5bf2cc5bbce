"""Runs one scenario against one contender."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from kilonova.testing import Process

from . import meters, replies
from .client import Answer, LoadGenerator
from .contenders import Contender, Testbed
from .fleet import Json
from .messages import RecordedCall, Template, calls
from .scenarios import RequestShape, Scenario


@dataclass(frozen=True)
class Effort:
    """How hard, and for how long, a contender is driven."""

    concurrencies: Sequence[int]
    seconds: float


@dataclass(frozen=True)
class Phase:
    """The figures of a series of calls at one concurrency."""

    concurrency: int
    calls: int
    placements: int
    placements_per_second: float
    p50_ms: float
    p99_ms: float
    # Of the services, the database, the broker and the client.
    cpu_ms_per_placement: dict[str, float]


@dataclass(frozen=True)
class Measurement:
    """One contender's figures for one scenario."""

    scenario: str
    contender: str
    hosts: int
    instances_per_call: int
    one_at_a_time: Phase
    under_load: list[Phase]
    memory: meters.Memory
    start_seconds: float | None

    @property
    def fastest(self) -> Phase:
        phases = [self.one_at_a_time, *self.under_load]
        return max(phases, key=lambda phase: phase.placements_per_second)


class ScenarioRunner:
    """Drives contenders over one fleet."""

    def __init__(
        self, testbed: Testbed, fleet: Json, templates: Mapping[RequestShape, Template]
    ) -> None:
        self._testbed = testbed
        self._templates = templates
        self._hosts = {host["name"]: host for host in fleet["hosts"]}
        self._seeded_claims = sum(len(host["instances"]) for host in fleet["hosts"])
        self._placed: dict[str, int] = {}
        self._warm: list[Process] = []
        self.last_result: list[list[Json]] = []

    def measure(self, contender: Contender, scenario: Scenario, effort: Effort) -> Measurement:
        # One of stock's calls can outlast a phase, so there is a least number of calls too.
        if scenario.headline:
            seconds, fewest, concurrencies = 2 * effort.seconds, 5, effort.concurrencies
        else:
            seconds, fewest, concurrencies = effort.seconds, 1, effort.concurrencies[:1]
        if not scenario.under_load:
            concurrencies = []
        room = scenario.placements_per_host * len(self._hosts) / scenario.instances

        with LoadGenerator(contender.transport_url) as client:

            def run(name: str, concurrency: int, seconds: float, most: float, fewest: int) -> Phase:
                seed = f"{scenario.name} {name}"
                series = calls(self._templates, scenario.shapes, seed, client.reply_id)
                limited = _limit(series, seconds, fewest, int(most))
                return self._phase(contender, client, limited, concurrency)

            if contender.processes != self._warm:
                # Enough at once to reach each of two workers, and each of Placement's.
                run("warm-up", 4, 0.5, room / 10, fewest=4)
                self._warm = contender.processes
            alone = run("alone", 1, seconds / 2, room / 4, fewest)
            loaded = [run(f"load {n}", n, seconds, room, fewest) for n in concurrencies]

        return Measurement(
            scenario.name,
            contender.name,
            len(self._hosts),
            scenario.instances,
            alone,
            loaded,
            meters.memory(contender.processes),
            contender.start_seconds,
        )

    def _phase(
        self,
        contender: Contender,
        client: LoadGenerator,
        series: Iterator[RecordedCall],
        concurrency: int,
    ) -> Phase:
        cpu_before = self._cpu_seconds(contender)
        began, client_before = time.perf_counter(), time.process_time()
        answers = client.drive(series, concurrency)
        elapsed, client_cpu = time.perf_counter() - began, time.process_time() - client_before
        cpu = {name: now - cpu_before[name] for name, now in self._cpu_seconds(contender).items()}
        cpu["client"] = client_cpu

        placements = sum(answer.call.shape.instances for answer in answers)
        self._check(contender, answers, placements)
        latencies = sorted(1000 * answer.seconds for answer in answers)
        return Phase(
            min(concurrency, len(answers)),
            len(answers),
            placements,
            placements / elapsed,
            _percentile(latencies, 0.50),
            _percentile(latencies, 0.99),
            {name: 1000 * seconds / placements for name, seconds in cpu.items()},
        )

    def _cpu_seconds(self, contender: Contender) -> dict[str, float]:
        return {
            "services": meters.cpu_seconds(contender.processes),
            "database": meters.cpu_seconds([self._testbed.database.process]),
            "broker": meters.cpu_seconds([self._testbed.broker.process]),
        }

    def _check(self, contender: Contender, answers: list[Answer], placements: int) -> None:
        # Counted first, so that a claim committed after its reply has little time to catch up.
        claims = contender.count_claims() if contender.count_claims else None
        for answer in answers:
            self.last_result = replies.selections(answer.body)
            if claims is not None:
                replies.check(answer.call.shape, self.last_result, self._hosts)
        placed = self._placed[contender.name] = self._placed.get(contender.name, 0) + placements
        if claims not in (None, self._seeded_claims + placed):
            raise replies.WrongRun(
                f"{contender.name} began with {self._seeded_claims} instances and placed {placed},"
                f" but its database has {claims} claims"
            )


def _limit(
    series: Iterator[RecordedCall], seconds: float, fewest: int, most: int
) -> Iterator[RecordedCall]:
    deadline = time.perf_counter() + seconds
    for count in range(max(fewest, most)):
        if count >= fewest and time.perf_counter() > deadline:
            return
        yield next(series)


def _percentile(ordered: list[float], share: float) -> float:
    return ordered[math.ceil(share * len(ordered)) - 1]
