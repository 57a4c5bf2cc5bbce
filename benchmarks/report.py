"""The figures, as tables for people and as JSON."""

import json
import os
import platform
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil
from rich import box
from rich.console import Console
from rich.table import Table

from . import bridged
from .measure import Measurement


@dataclass(frozen=True)
class Ratios:
    """How many times better than stock a contender is."""

    scenario: str
    contender: str
    throughput: float
    # None where the two were not asked for equally many instances.
    p50: float | None
    p99: float | None
    cpu: float | None
    memory: float


def ratios(results: Sequence[Measurement]) -> list[Ratios]:
    stock = {each.scenario: each for each in results if each.contender == "stock"}
    return [
        _ratios(ours, stock[ours.scenario])
        for ours in results
        if ours.contender != "stock" and ours.scenario in stock
    ]


def _ratios(ours: Measurement, stock: Measurement) -> Ratios:
    alike = ours.instances_per_call == stock.instances_per_call
    our_cpu = ours.fastest.cpu_ms_per_placement["services"]
    return Ratios(
        ours.scenario,
        ours.contender,
        ours.fastest.placements_per_second / stock.fastest.placements_per_second,
        stock.one_at_a_time.p50_ms / ours.one_at_a_time.p50_ms if alike else None,
        stock.one_at_a_time.p99_ms / ours.one_at_a_time.p99_ms if alike else None,
        stock.fastest.cpu_ms_per_placement["services"] / our_cpu if our_cpu else None,
        stock.memory.total_mib / ours.memory.total_mib,
    )


def kept_with_bridge(results: Sequence[Measurement]) -> list[dict[str, object]]:
    """Return the share of kilonova's throughput that it keeps beside Nova."""
    alone = {(m.scenario, m.hosts): m.fastest for m in results if m.contender == "kilonova"}
    return [
        {
            "scenario": m.scenario,
            "hosts": m.hosts,
            "share": m.fastest.placements_per_second
            / alone[m.scenario, m.hosts].placements_per_second,
        }
        for m in results
        if m.contender == bridged.NAME
    ]


def write_json(results: Sequence[Measurement], path: Path) -> None:
    document = {
        "machine": {
            "architecture": platform.machine(),
            "cores": os.cpu_count(),
            "memory_gib": round(psutil.virtual_memory().total / 2**30),
            "python": platform.python_version(),
        },
        "measurements": [asdict(each) | {"fastest": asdict(each.fastest)} for each in results],
        "ratios": [asdict(each) for each in ratios(results)],
        "kept_with_bridge": kept_with_bridge(results),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, indent=2) + "\n")


def show(results: Sequence[Measurement]) -> None:
    _table(
        "Speed. Latencies are in ms; the last three columns are for one call at a time.",
        "scenario, server, hosts, instances a call, placed/s, in flight, calls, p50, p99,"
        " calls, p50, p99",
        (
            (
                *(m.scenario, m.contender, m.hosts, m.instances_per_call),
                *(m.fastest.placements_per_second, m.fastest.concurrency),
                *(x for p in (m.fastest, m.one_at_a_time) for x in (p.calls, p.p50_ms, p.p99_ms)),
            )
            for m in results
        ),
    )
    _table(
        "Cost. CPU is in ms per placement, at the best throughput.",
        "scenario, server, hosts, services, database, broker, client,"
        " MiB in all, largest RSS, s to serve",
        (
            (
                *(m.scenario, m.contender, m.hosts, *m.fastest.cpu_ms_per_placement.values()),
                *(m.memory.total_mib, m.memory.largest_rss_mib, m.start_seconds),
            )
            for m in results
        ),
    )
    if compared := ratios(results):
        _table(
            "Times better than stock. Latencies are for one call at a time.",
            "scenario, server, throughput, p50, p99, services' CPU, memory",
            (asdict(each).values() for each in compared),
        )
    if kept := kept_with_bridge(results):
        title = "Throughput with the bridge, as a share of that without."
        _table(title, "scenario, hosts, share", (each.values() for each in kept))


def _table(title: str, headings: str, rows: Iterable[Iterable[object]]) -> None:
    table = Table(box=box.MARKDOWN)
    for heading in headings.split(", "):
        table.add_column(heading, justify="left" if heading in ("scenario", "server") else "right")
    for row in rows:
        table.add_row(*map(_cell, row))
    print(title)
    Console(width=160).print(table)  # wide enough that no figure is ever cut short


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return "-" if value is None else str(value)
