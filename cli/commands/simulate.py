"""``kilonova simulate``: replay a trace once for each configuration, and compare the results."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

from ...fleet import Fleet, read_fleet
from ...objects.errors import InvalidRequest
from ...runtime.fleet_index import index_of
from ...runtime.progress import progress
from ...scheduler.pipeline import Pipeline
from ...scheduler.replay.run import ReplayResult, replay
from ...scheduler.replay.sizing import fewest_hosts
from ...scheduler.replay.trace import read_trace
from ...settings import Settings, load_settings
from ...text import did_you_mean, quoted
from ..replay_chart import draw_chart
from ..terminal import counted, say, show_json, table


@dataclass(frozen=True)
class _Run:
    config: str
    result: ReplayResult
    fewest_hosts: int | None


async def simulate(arguments: Namespace, settings: Settings) -> None:
    # All input is checked before the first replay, which may take minutes.
    configs = [(str(f), load_settings([], scheduling_files=[f])) for f in arguments.configs]
    for _, each in configs:
        Pipeline(each)
    fleet, trace = read_fleet(arguments.fleet), read_trace(arguments.trace)
    shape = None if arguments.fewest_hosts is None else _host_uuid(fleet, arguments.fewest_hosts)
    if arguments.chart and not arguments.chart.parent.is_dir():
        raise InvalidRequest(f"--chart names {arguments.chart}, whose folder does not exist.")

    index = await index_of(fleet)
    runs = []
    for number, (name, each) in enumerate(configs or [("default", settings)], 1):
        with progress(f"Replay {number}", len(trace.events)) as advance:
            result = await replay(index.copy(), each, trace, advance)
        fewest = None
        if shape:
            fewest = await fewest_hosts(index, index.hosts[shape], each, trace, progress)
        runs.append(_Run(name, result, fewest))

    creates = sum(event.is_create for event in trace.events)
    if arguments.json:
        shown = [
            {"config": r.config, **asdict(r.result), "fewest_hosts": r.fewest_hosts} for r in runs
        ]
        show_json({"hosts": len(fleet.hosts), "creates": creates, "runs": shown})
    else:
        sizes, hosts = counted(len(trace.sizes), "size"), counted(len(fleet.hosts), "host")
        say(f"{counted(creates, 'server')} of {sizes}, on {hosts}:", "", *_lines(runs))
    if arguments.chart:
        chart = draw_chart([(run.config, run.result.samples) for run in runs])
        arguments.chart.write_text(chart, "utf-8")


def _host_uuid(fleet: Fleet, name: str) -> str:
    """Return the UUID of the host with this name or, without a name, of the first."""
    uuids = {host.name: host.service_uuid for host in fleet.hosts}
    if not uuids:
        raise InvalidRequest("--fewest-hosts needs a fleet with a host to copy.")
    if name and name not in uuids:
        raise InvalidRequest(f"The fleet has no host {quoted(name)}.{did_you_mean(name, uuids)}")
    return uuids[name or fleet.hosts[0].name]


def _lines(runs: Sequence[_Run]) -> Iterator[str]:
    results = [run.result for run in runs]
    classes, firsts = list(results[0].stranded), [result.first_refusal for result in results]
    rows: list[tuple[object, ...]] = [
        ("Placed", *(result.placed for result in results)),
        ("Refused", *(result.refused for result in results)),
    ]
    for name in classes if any(firsts) else ():
        shares = (first and f"{first.use[name]:.1%}" for first in firsts)
        rows.append((f"{name} in use at the first refusal", *shares))
    rows += [
        (f"{name} stranded at the end", *(r.stranded[name] for r in results)) for name in classes
    ]
    rows.append(("Empty hosts at the end", *(result.empty_hosts for result in results)))
    if runs[0].fewest_hosts:
        rows.append(("Fewest hosts that refuse nothing", *(run.fewest_hosts for run in runs)))
    yield from table(("", *(f">{run.config}" for run in runs)), rows)
    for run, first in zip(runs, firsts, strict=True):
        if first:
            yield from ("", f"{run.config} first refused line {first.line}:", f"  {first.reason}")
