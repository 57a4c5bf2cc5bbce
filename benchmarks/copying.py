"""Times `kilonova placement copy-out` and `copy-in`, on a private MariaDB."""

import argparse
import asyncio
import json
import multiprocessing
import os
import signal
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path

from kilonova.bridge.placement_copy import OurSide, StockSide
from kilonova.bridge.placement_copy.following import PlacementFollower
from kilonova.bridge.placement_copy.sides import Edits
from kilonova.providers.names import standard_traits
from kilonova.providers.provider import Inventory
from kilonova.settings import Settings
from kilonova.store import open_store
from kilonova.store.engine.database import Database
from kilonova.store.engine.dialects import DatabaseAddress
from kilonova.store.placement.contents import ConsumerFacts, Contents, ProviderFacts, no_progress
from kilonova.testing import MariaDB, Services
from kilonova.testing.server import run
from kilonova.testing.services import KILONOVA

from . import meters
from .stock.environment import StockEnvironment

CONSUMERS_EACH, TRAITS_EACH = 20, 30
SIZE = {"VCPU": 2, "MEMORY_MB": 4096, "DISK_GB": 20}


def invented(count: int) -> Contents:
    stock = {name: Inventory(amount * 32) for name, amount in SIZE.items()}
    traits, zone = frozenset(sorted(standard_traits())[:TRAITS_EACH]), frozenset([_uuid()])
    nodes = [_uuid() for _ in range(count)]
    providers = {u: ProviderFacts(f"node-{u}", None, u, 7, stock, traits, zone) for u in nodes}
    consumers = {
        _uuid(): ConsumerFacts(f"project{n}", f"user{n}", "INSTANCE", 1, {node: SIZE})
        for node in nodes
        for n in range(CONSUMERS_EACH)
    }
    return Contents(providers, consumers, frozenset(), frozenset())


def fill(url: str, count: int) -> None:
    async def write() -> None:
        async with open_store(_settings(url), migrate=True) as store:
            side = OurSide(store, no_progress)
            await side.replace(
                Edits(Contents(), invented(count), await side.snapshot(side.read_totals))
            )

    asyncio.run(write())


async def follow(url: str, theirs: str, change: Callable[[], object]) -> None:
    """Run a shadow's follower while Placement changes."""
    settings = _settings(url)
    stock = StockSide(Database(settings, DatabaseAddress.of(theirs, "Placement")), no_progress)
    async with open_store(settings) as store:
        follower = PlacementFollower(stock, OurSide(store, no_progress), lambda _: asyncio.sleep(0))
        await follower.start()
        change()
        for title in ("follower, 1% changed", "follower, no change"):
            began = time.perf_counter()
            await follower.poll()
            print(f"{title:<26} {time.perf_counter() - began:6.2f} s for one poll", flush=True)
    await stock.database.close()


def measure(count: int, stock: StockEnvironment, services: Services, server: MariaDB) -> None:
    full, empty, theirs = (server.create_database() for _ in range(3))
    config = services.config(placement_database={"connection": theirs})
    run([stock.bin / "placement-manage", "--config-file", config, "db", "sync"])
    services.run("db", "sync", "--database", empty).check_returncode()
    # A child's peak of memory starts at its parent's, so this process has to stay small.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(fill, (full, count))

    def timed(title: str, action: str, url: str, *flags: str) -> float:
        words = ["placement", action, "--placement-config", str(config), "--database", url]
        began, before = time.perf_counter(), meters.cpu_seconds([server.process])
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
            child = subprocess.Popen(
                [*KILONOVA, *words, "--json", *flags], stdout=out, stderr=errors
            )
            _, child.returncode, used = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - began
            out.seek(0)
            errors.seek(0)
            if child.returncode:
                raise SystemExit(f"No figures: {errors.read()}{out.read(2000)}")
            report = json.load(out)
        print(
            f"{title:<26} {seconds:6.2f} s, CPU {used.ru_utime + used.ru_stime:5.1f} s and "
            f"{meters.cpu_seconds([server.process]) - before:5.1f} s in MariaDB, "
            f"{used.ru_maxrss // 1024:4} MiB: {report['outcome']}, "
            f"{report['added']:,} added, {report['changed']:,} changed",
            flush=True,
        )
        return seconds

    def change(url: str, one_in: int) -> None:
        some = f"CRC32(uuid) % {one_in} = 0"
        server.query(f"UPDATE consumers SET generation = generation + 1 WHERE {some}", url)

    all_out = timed("copy-out, all", "copy-out", full)
    all_in = timed("copy-in, all", "copy-in", empty)
    change(theirs, 100)
    timed("copy-in, 1% changed", "copy-in", empty, "--overwrite")
    asyncio.run(follow(empty, theirs, lambda: change(theirs, 100)))
    last_in = timed("copy-in, after a follower", "copy-in", empty, "--overwrite")
    change(empty, 1000)
    last_out = timed("copy-out, 0.1% changed", "copy-out", empty, "--overwrite")
    print(f"Of a full copy's time: {last_in / all_in:.1%} in, and {last_out / all_out:.1%} out.")


def _settings(url: str) -> Settings:
    return Settings.model_validate({"database": {"connection": url}})


def _uuid() -> str:
    return str(uuid.uuid4())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.copying", description=__doc__)
    add = parser.add_argument
    add("--hosts", type=int, default=10_000, help=f"with {CONSUMERS_EACH} consumers each")
    add("--stock-venv", type=Path, metavar="DIR", help="use this venv as it is; install nothing")
    args = parser.parse_args()
    if args.hosts < 1:
        parser.error("a fleet needs a host")
    stock = StockEnvironment(args.stock_venv) if args.stock_venv else StockEnvironment.install()

    # Python's default for SIGTERM would leave the server running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory(prefix="kilonova-benchmark-") as folder,
        Services(Path(folder)) as services,
        MariaDB("--innodb-buffer-pool-size=2G") as server,
    ):
        measure(args.hosts, stock, services, server)


if __name__ == "__main__":
    main()
