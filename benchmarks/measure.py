"""Runs one scenario against one contender."""

import contextlib
import itertools
import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from kilonova.testing import Process

from . import fleet, meters, replies
from .changes import changing
from .client import Answer, LoadGenerator
from .contenders import Contender, Testbed
from .databases import Database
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
    # Only kilonova has a revision row, and it is watched only under load.
    commits_per_second: float | None = None
    locked_percent: float | None = None

    @property
    def cores(self) -> float:
        """How many cores were in use, on average."""
        return sum(self.cpu_ms_per_placement.values()) * self.placements_per_second / 1000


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

    @property
    def busy(self) -> Phase:
        """The phase at the first concurrency, which a scenario and its baseline have in common."""
        return self.under_load[0] if self.under_load else self.one_at_a_time


class ScenarioRunner:
    """Drives contenders over one fleet."""

    def __init__(
        self, testbed: Testbed, fleet: Json, templates: Mapping[RequestShape, Template]
    ) -> None:
        self._testbed = testbed
        self._templates = templates
        self._hosts = {host["name"]: host for host in fleet["hosts"]}
        self._seeded_claims = sum(len(host["instances"]) for host in fleet["hosts"])
        self._placed: Counter[Database] = Counter()
        self._warm: set[Process] = set()
        self._rounds: Counter[tuple[str, str]] = Counter()
        self._group_hosts: set[str] = set()  # those that have a member of the lasting group
        self.last_results: dict[str, list[list[Json]]] = {}  # by scenario

    def measure(self, contender: Contender, scenario: Scenario, effort: Effort) -> Measurement:
        # One of stock's calls can outlast a phase, so there is a least number of calls too.
        if scenario.headline:
            seconds, fewest, concurrencies = 2 * effort.seconds, 3, effort.concurrencies
        else:
            seconds, fewest, concurrencies = effort.seconds, 1, effort.concurrencies[:1]
        room = scenario.placements_per_host * len(self._hosts) / scenario.instances
        self._rounds[contender.name, scenario.name] += 1
        # Two contenders may share a database, in which no instance can be placed twice.
        seed = f"{contender.name} {scenario.name} {self._rounds[contender.name, scenario.name]}"

        with contextlib.ExitStack() as stack:
            changes = None
            if scenario.changing:
                assert contender.database
                nodes = [(name, host["uuid"]) for name, host in self._hosts.items()]
                changes = stack.enter_context(changing(contender.database.url, nodes))
            client = stack.enter_context(LoadGenerator(contender.transport_url))

            def run(name: str, concurrency: int, seconds: float, most: float, fewest: int) -> Phase:
                series = calls(self._templates, scenario.shapes, f"{seed} {name}", client.reply_id)
                series = _limit(series, seconds, fewest, int(most))
                series = changes.along_with(series) if changes else series
                return self._phase(contender, scenario, client, series, concurrency)

            self._prepare_group(contender, scenario, client)
            if scenario.baseline or not self._warm.issuperset(contender.processes):
                # Enough at once to reach each of stock's two workers, and each of Placement's.
                run("warm-up", 4, 0.5, room / 10, fewest=4)
                self._warm.update(contender.processes)
            alone = run("alone", 1, seconds / 2, room / 4, fewest)
            loaded = [
                run(f"load {n}", min(n, scenario.most_in_flight or n), seconds, room, fewest)
                for n in (concurrencies if scenario.under_load else ())
            ]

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

    def _prepare_group(
        self, contender: Contender, scenario: Scenario, client: LoadGenerator
    ) -> None:
        """Give the scenario's lasting group its members, if it has one."""
        self._group_hosts = set(fleet.one_instance_on_each(scenario.shapes[0].listed_members))
        if shapes := scenario.preparation:
            series = calls(self._templates, shapes, scenario.name, client.reply_id)
            self._check(contender, scenario, client.drive(itertools.islice(series, len(shapes)), 1))

    def _phase(
        self,
        contender: Contender,
        scenario: Scenario,
        client: LoadGenerator,
        series: Iterator[RecordedCall],
        concurrency: int,
    ) -> Phase:
        store = contender.database if contender.has_revision and concurrency > 1 else None
        commits = store.count_commits() if store else 0
        with contextlib.ExitStack() as stack:
            locked = stack.enter_context(store.watching_revision()) if store else []
            before = self._cpu_seconds(contender)
            began, client_before = time.perf_counter(), time.process_time()
            answers = client.drive(series, concurrency)
            elapsed, client_cpu = time.perf_counter() - began, time.process_time() - client_before
            looks = locked.copy()
            cpu = {name: now - before[name] for name, now in self._cpu_seconds(contender).items()}
        cpu["client"] = client_cpu

        placements = self._check(contender, scenario, answers)
        latencies = sorted(1000 * answer.seconds for answer in answers)
        return Phase(
            min(concurrency, len(answers)),
            len(answers),
            placements,
            placements / elapsed,
            _percentile(latencies, 0.50),
            _percentile(latencies, 0.99),
            {name: 1000 * seconds / placements for name, seconds in cpu.items()},
            (store.count_commits() - commits) / elapsed if store else None,
            100 * sum(looks) / len(looks) if looks else None,
        )

    def _cpu_seconds(self, contender: Contender) -> dict[str, float]:
        database = contender.database.server if contender.database else self._testbed.database
        return {
            "services": meters.cpu_seconds(contender.processes),
            "database": meters.cpu_seconds([database.process]),
            "broker": meters.cpu_seconds([self._testbed.broker.process]),
        }

    def _check(self, contender: Contender, scenario: Scenario, answers: list[Answer]) -> int:
        """Check each reply and count the claims. Return the number of placements."""
        placements = sum(answer.call.shape.instances for answer in answers)
        if (database := contender.database) is None:
            for answer in answers:
                replies.selections(answer.body)
            return placements
        # Counted first, so that a claim committed after its reply has little time to catch up.
        claims = database.count_consumers()
        for answer in answers:
            result = self.last_results[scenario.name] = replies.selections(answer.body)
            chosen = replies.check(answer.call.shape, result, self._hosts)
            if answer.call.shape.members:
                replies.join_group(self._group_hosts, chosen)
        self._placed[database] += placements
        if claims != self._seeded_claims + self._placed[database]:
            raise replies.WrongRun(
                f"{contender.name} began with {self._seeded_claims} instances and placed"
                f" {self._placed[database]}, but its database has {claims} claims"
            )
        return placements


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
