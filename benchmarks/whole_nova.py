"""Builds from REST to ACTIVE on a whole stock Nova with fake computes, and on kilonova.

Both run each service and each host's agent in a process of its own, with the same hosts, broker
and MariaDB. Stock checks no tokens, and stand-ins answer for Glance and Neutron.
"""

import argparse
import asyncio
import signal
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from kilonova.testing import MariaDB, Process, RabbitMQ, Services
from kilonova.testing.services import all_ready

from .builds import Target, median_ms_to_active
from .cloud import Figures, builds, print_table, target_of
from .contenders import Testbed
from .stock import whole_cloud
from .stock.environment import StockEnvironment
from .stock.neighbours import serve_neighbours

LONE_BUILDS = 5
MACHINE = {"vcpus": 1000, "memory_mb": 800_000, "disk_gb": 600_000}  # as Nova's fake driver has


def start_kilonova(testbed: Testbed, services: Services, hosts: Sequence[str]) -> Target:
    url, state = testbed.database.create_database(), services.folder / "state"
    shared = services.config(
        DEFAULT={"transport_url": testbed.broker.create_bus(), "state_path": state},
        database={"connection": url},
        kilonova_api={"port": 0},
        fake=MACHINE,
    )
    services.run("db", "sync", "--config-file", shared).check_returncode()

    def start(service: str, **options: object) -> Process:
        files = ("--config-file", shared, "--config-file", services.config(DEFAULT=options))
        return services.start(service, *files, wait=False)

    processes: Mapping[str, Sequence[Process]] = {
        "control plane": all_ready(*map(start, ("api", "conductor", "scheduler"))),
        "agents": all_ready(
            *(
                start(
                    "compute", host=host, state_path=state / host, compute_driver="fake.FakeDriver"
                )
                for host in hosts
            )
        ),
        "broker": [testbed.broker.process],
        "database": [testbed.database.process],
    }
    return asyncio.run(target_of(state, url, processes))


def measure(target: Target, count: int, runs: int) -> list[Figures]:
    def lone() -> Figures:
        taken = asyncio.run(median_ms_to_active(target, LONE_BUILDS))
        return {"A lone build to ACTIVE, p50, ms": taken}

    builds(target, max(count // 4, 1))  # to warm up
    return [lone() | builds(target, count) for _ in range(runs)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.whole_nova", description=__doc__)
    add = parser.add_argument
    add("--hosts", type=int, default=4, help="(%(default)s)")
    add("--builds", type=int, default=500, help="in a run of kilonova (%(default)s)")
    add("--stock-builds", type=int, default=32, help="in a run of stock (%(default)s)")
    add("--runs", type=int, default=3, help="(%(default)s)")
    add("--stock-venv", type=Path, metavar="DIR", help="use this venv as it is; install nothing")
    args = parser.parse_args()
    if min(args.hosts, args.builds, args.stock_builds, args.runs) <= 0:
        parser.error("every number must be positive")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    stock = StockEnvironment(args.stock_venv) if args.stock_venv else StockEnvironment.install()
    hosts = [f"host{number}" for number in range(args.hosts)]
    with (
        tempfile.TemporaryDirectory(prefix="kilonova-benchmark-") as folder,
        RabbitMQ() as broker,
        MariaDB("--innodb-buffer-pool-size=2G") as database,
    ):
        testbed = Testbed(broker, database)
        with Services(Path(folder, "stock")) as services, serve_neighbours() as neighbours:
            nova = whole_cloud.start(testbed, stock, services, hosts, neighbours)
            theirs = measure(nova, args.stock_builds, args.runs)
        with Services(Path(folder, "kilonova")) as services:
            ours = measure(start_kilonova(testbed, services, hosts), args.builds, args.runs)
    print_table(ours, "stock", theirs)


if __name__ == "__main__":
    main()
