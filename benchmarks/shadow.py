"""Drives stock with and without a shadow. Reports whether it keeps up, and what it costs."""

import argparse
import contextlib
import json
import signal
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from kilonova.testing import MariaDB, RabbitMQ, Services

from . import fleet, meters
from .contenders import SET_UP_TIMEOUT, Testbed
from .measure import Effort, ScenarioRunner
from .scenarios import DEFAULT
from .stock import deployment
from .stock.environment import StockEnvironment

IN_FLIGHT, PATIENCE = 4, 30


@contextlib.contextmanager
def metered(title: str, server: MariaDB, nova: deployment.Loaded) -> Iterator[None]:
    """Print the work of the server that has Nova's and Placement's databases, and no other."""
    server.query("FLUSH TABLE_STATISTICS")
    began, before = time.perf_counter(), meters.cpu_seconds([server.process])
    yield
    seconds, cpu = time.perf_counter() - began, meters.cpu_seconds([server.process]) - before

    def rows(*names: str) -> float:
        schemas = ", ".join(repr(nova.urls[name].rpartition("/")[2]) for name in names)
        read = "SELECT IFNULL(SUM(rows_read), 0) FROM information_schema.table_statistics"
        return int(server.query(f"{read} WHERE table_schema IN ({schemas})")) / seconds

    print(
        f"{title:<22} MariaDB uses {cpu / seconds:4.0%} of a core. Rows read a second: "
        f"{rows('api', 'cell0', 'cell1'):,.0f} of Nova's, {rows('placement'):,.0f} of Placement's",
        flush=True,
    )


def measure(
    args: argparse.Namespace,
    stock: StockEnvironment,
    testbed: Testbed,
    services: Services,
    url: str,
) -> None:
    contents, fleet_file = fleet.generate(args.hosts, None, False), services.folder / "fleet.json"
    fleet_file.write_text(json.dumps(contents))
    templates = stock.record(list(DEFAULT.shapes), testbed.broker.create_bus(), services.folder)
    runner = ScenarioRunner(testbed, contents, templates)
    nova = deployment.load(testbed, stock, fleet_file, services)
    contender = deployment.start_scheduler(testbed, stock, fleet_file, services, nova)

    def idle_and_busy(name: str) -> None:
        with metered(f"{name}, idle", testbed.database, nova):
            time.sleep(args.seconds)
        scenario = replace(DEFAULT, name=name, headline=False)
        with metered(f"{name}, busy", testbed.database, nova):
            result = runner.measure(contender, scenario, Effort([IN_FLIGHT], args.seconds))
        print(f"{name:<22} stock places {result.fastest.placements_per_second:.2f} a second")

    idle_and_busy("no shadow")
    own = services.config(kilonova_database={"connection": url})
    files = ("--config-file", nova.config, "--config-file", own)
    began = time.perf_counter()
    shadow = services.start(
        *("shadow", "run", "--placement-config", nova.placement_config, *files),
        *("--state-dir", services.folder),
        timeout=SET_UP_TIMEOUT,
    )
    print(f"The shadow was ready after {time.perf_counter() - began:.0f} s", flush=True)
    claims, cpu = testbed.count_consumers(nova.urls["placement"]), meters.cpu_seconds([shadow])
    began = time.perf_counter()
    idle_and_busy("shadow")
    ended = time.perf_counter()
    share = (meters.cpu_seconds([shadow]) - cpu) / (ended - began)
    calls = testbed.count_consumers(nova.urls["placement"]) - claims
    while True:
        report = json.loads(services.run("shadow", "report", "--json", *files).stdout)
        if report["requests"] >= calls or time.perf_counter() > ended + PATIENCE:
            break
    print(
        f"Of {calls} calls, {report['agreed']} agreed, {report['undecided']} were undecided and "
        f"{report['dropped']} dropped, {time.perf_counter() - ended:.1f} s after the last reply.\n"
        f"Decisions in ms: {report['decision_ms']}. The shadow used {share:.0%} of a core and "
        f"{meters.memory([shadow]).largest_rss_mib:.0f} MiB."
    )
    if report["agreed"] != calls:
        raise SystemExit(f"The shadow did not keep up, or did not agree: {report}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.shadow", description=__doc__)
    add = parser.add_argument
    add("--hosts", type=int, default=10_000)
    add("--seconds", type=float, default=20, help="of each phase (%(default)s)")
    add("--stock-venv", type=Path, metavar="DIR", help="use this venv as it is; install nothing")
    args = parser.parse_args()
    if args.hosts < 100:
        parser.error("a fleet needs at least 100 hosts")
    stock = StockEnvironment(args.stock_venv) if args.stock_venv else StockEnvironment.install()

    # Python's default for SIGTERM would leave the servers running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory(prefix="kilonova-benchmark-") as folder,
        RabbitMQ() as broker,
        MariaDB("--innodb-buffer-pool-size=2G", "--userstat") as theirs,
        MariaDB("--innodb-buffer-pool-size=1G") as ours,
        Services(Path(folder)) as services,
    ):
        measure(args, stock, Testbed(broker, theirs), services, ours.create_database())


if __name__ == "__main__":
    main()
