"""Measures kilonova beside stock nova-scheduler and Placement, on private servers."""

import argparse
import contextlib
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from kilonova.testing import DatabaseServer, MariaDB, MissingProgram, PostgreSQL, RabbitMQ

from . import tables
from .contenders import KILONOVA, Testbed
from .measure import Effort, Measurement
from .replies import WrongRun
from .report import Report
from .run import Benchmark
from .scenarios import GROWTH, SCENARIOS, with_baselines
from .stock.environment import StockEnvironment

# With fewer, some mix of zone and trait has no three hosts to offer.
FEWEST_HOSTS = 100
GROWTH_HOSTS = (100, 1_000, 10_000, 100_000)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="scenarios:\n" + "".join(f"  {s.name:18}{s.about}\n" for s in SCENARIOS),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--hosts", type=int, default=10_000, help="the size of the fleet (%(default)s)")
    names = [scenario.name for scenario in SCENARIOS]
    add(
        "--scenarios",
        nargs="+",
        choices=names,
        default=names,
        metavar="NAME",
        help="(all); each brings its baseline",
    )
    add("--runs", type=int, default=3, help="for the median and range of a figure (%(default)s)")
    add(
        "--database",
        nargs="+",
        choices=("mariadb", "postgresql"),
        default=["mariadb"],
        help="measure kilonova on each of these (mariadb); stock and the bridge are on MariaDB",
    )
    add("--no-stock", action="store_true", help="measure kilonova alone")
    add(
        "--bridge",
        action="store_true",
        help="also measure kilonova with the bridge following a busy Nova database",
    )
    add(
        "--growth",
        type=int,
        nargs="*",
        metavar="HOSTS",
        help=f"instead, measure kilonova alone at each of these sizes {GROWTH_HOSTS}",
    )
    for prefix, who, concurrency, seconds in (
        ("", "kilonova", [512, 64], 4),
        ("stock-", "stock", [4], 5),
    ):
        add(
            f"--{prefix}concurrency",
            type=int,
            nargs="+",
            default=concurrency,
            metavar="N",
            help=f"calls in flight for {who} %(default)s; the default scenario tries each"
            " and reports the best, the others use the first",
        )
        add(
            f"--{prefix}seconds",
            type=float,
            default=seconds,
            metavar="S",
            help=f"how long {who} is sent calls under load (%(default)s); the default"
            " scenario takes twice that",
        )
    add("--stock-venv", type=Path, metavar="DIR", help="use this venv as it is; install nothing")
    add("--keep-logs", action="store_true", help="keep the configs and logs of a good run too")
    add("--json", type=Path, default=Path(".benchmark/results.json"), help="(%(default)s)")
    args = parser.parse_args()
    if min([args.hosts, *(args.growth or ())]) < FEWEST_HOSTS:
        parser.error(f"a fleet needs at least {FEWEST_HOSTS} hosts")
    if min(args.concurrency + args.stock_concurrency) < 1:
        parser.error("a concurrency must be at least 1")
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    if args.stock_venv and not (args.stock_venv / "bin" / "nova-scheduler").exists():
        parser.error(f"{args.stock_venv} is not a venv with Nova in it")
    return args


def measure(args: argparse.Namespace, folder: Path) -> list[Measurement]:
    if args.growth is None:
        sizes, scenarios = [args.hosts], with_baselines(args.scenarios)
    else:
        sizes, scenarios = sorted(set(args.growth or GROWTH_HOSTS)), [GROWTH]
    with_stock = args.growth is None and not args.no_stock
    # The buffer pool holds every table of either contender.
    testbed = Testbed(RabbitMQ(), MariaDB("--innodb-buffer-pool-size=2G"))
    servers: dict[str, DatabaseServer] = {}
    if "mariadb" in args.database:
        servers[KILONOVA] = testbed.database
    if "postgresql" in args.database:
        servers[f"{KILONOVA}-postgresql"] = PostgreSQL()
    benchmark = Benchmark(
        testbed,
        servers,
        StockEnvironment(args.stock_venv) if args.stock_venv else StockEnvironment.install(),
        folder,
        args.runs,
        Effort(args.concurrency, args.seconds),
        Effort(args.stock_concurrency, args.stock_seconds) if with_stock else None,
        args.bridge,
    )
    with contextlib.ExitStack() as stack:
        for server in {testbed.broker, testbed.database, *servers.values()}:
            stack.enter_context(server)
        return [result for hosts in sizes for result in benchmark.measure(hosts, scenarios)]


def main() -> None:
    args = parse()
    # Python's default for SIGTERM would leave the servers running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="kilonova-benchmark-"))
    try:
        results = measure(args, folder)
    except (MissingProgram, WrongRun, KeyboardInterrupt) as error:
        sys.exit(f"No figures: {str(error) or 'interrupted'}\nThe logs are in {folder}")
    if args.keep_logs:
        print(f"The logs are in {folder}", file=sys.stderr)
    else:
        shutil.rmtree(folder)
    tables.publish(Report(results).tables(), results, args.json)


if __name__ == "__main__":
    main()
