"""Prometheus metrics. They are read from the scheduler's counters and index at each scrape."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import version

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from ...providers.index.index import Index
from ...scheduler.loop import SchedulingLoop
from .bridge_watch import BridgeWatch

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class SchedulerMetrics(Collector):
    """Collects a scheduler's decisions, latency and feed lag, and the totals of its fleet."""

    def __init__(self, loop: SchedulingLoop, bridge: BridgeWatch | None) -> None:
        self._loop, self._bridge = loop, bridge
        self._latency = Histogram(
            "kilonova_decision_seconds",
            "From a request's arrival at the scheduler to its durable claim or its refusal.",
            buckets=_BUCKETS,
            registry=None,
        )
        loop.on_latency = self._latency.observe

    def collect(self) -> Iterator[Metric]:
        stats = self._loop.stats
        outcomes = {
            "placed": stats.placements,
            "refused": stats.refusals.total(),
            "failed": stats.errors,
        }
        yield _counter("decisions", "Requests for hosts.", "outcome", outcomes)
        yield _counter("refusals", "Refusals, by their first reason.", "reason", stats.refusals)
        yield CounterMetricFamily(
            "kilonova_claim_conflicts",
            "Claims that lost a race, and went again.",
            stats.lost_claims,
        )
        yield from self._latency.collect()
        yield GaugeMetricFamily(
            "kilonova_feed_lag_seconds", "Since the index last caught up.", stats.feed_seconds
        )
        yield GaugeMetricFamily(
            "kilonova_feed_lag_revisions",
            "How far behind the index was when it last caught up.",
            stats.feed_revisions,
        )
        if (bridge := self._bridge) and bridge.silence is not None:
            yield GaugeMetricFamily(
                "kilonova_bridge_silence_seconds", "Since a bridge last reported.", bridge.silence
            )
            yield GaugeMetricFamily(
                "kilonova_bridge_stale",
                "1 if no bridge has reported for too long.",
                bridge.is_stale,
            )
        yield from _fleet_metrics(self._loop.index)


@dataclass(frozen=True, eq=False)
class _HealthMetrics(Collector):
    service: str
    ready: bool
    checks: Mapping[str, bool]
    lags: Mapping[str, float]
    shadow_calls: Mapping[str, int]

    def collect(self) -> Iterator[Metric]:
        about = {"service": self.service, "version": version("kilonova")}
        yield InfoMetricFamily("kilonova", "What this process runs.", about)
        yield GaugeMetricFamily("kilonova_ready", "1 if /readyz would pass.", self.ready)
        yield _gauge("dependency_up", "1 if it answers.", "dependency", self.checks)
        if self.lags:
            meaning = "The age of what the store shows of Nova's API database, or of a cell."
            yield _gauge("bridge_lag_seconds", meaning, "database", self.lags)
        if self.shadow_calls:
            meaning = "Calls to the stock scheduler, by how kilonova's decision compares."
            yield _counter("shadow_requests", meaning, "outcome", self.shadow_calls)


def registry_of(
    service: str,
    ready: bool,
    checks: Mapping[str, bool],
    scheduler: SchedulerMetrics | None,
    lags: Mapping[str, float],
    shadow_calls: Mapping[str, int],
) -> CollectorRegistry:
    """Return a registry with all that one scrape of this process reports."""
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_HealthMetrics(service, ready, checks, lags, shadow_calls))
    if scheduler:
        registry.register(scheduler)
    return registry


def _fleet_metrics(index: Index) -> Iterator[Metric]:
    states = dict.fromkeys(("up", "disabled", "down"), 0)
    for host in index.hosts.values():
        down = host.forced_down or host.uuid in index.silent_hosts
        states["down" if down else "disabled" if host.disabled else "up"] += 1
    yield _gauge("hosts", "Hosts. One that is down and disabled is down.", "state", states)
    # A sharing provider has a row of its own in the index, so it counts once.
    for figure, meaning in (
        ("capacity", "What may be claimed, after reserves and ratios."),
        ("used", "What is claimed."),
        ("free", "What is left. An overcommitted provider counts as 0."),
    ):
        sums = {name: getattr(columns, figure).sum() for name, columns in index.inventories.items()}
        yield _gauge(f"resource_{figure}", meaning, "resource_class", sums)


def _counter(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = CounterMetricFamily(f"kilonova_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"kilonova_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], float(value))
    return family
