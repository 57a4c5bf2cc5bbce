"""Times `kilonova placement copy-out` and `copy-in`, on a private MariaDB."""

import argparse
import asyncio
import contextlib
import json
import resource
import signal
import tempfile
import time
import uuid
from pathlib import Path

from kilonova.bridge.placement_copy import OurSide
from kilonova.providers.names import standard_traits
from kilonova.providers.provider import Inventory
from kilonova.settings import Settings
from kilonova.store import open_store
from kilonova.store.placement.contents import ConsumerFacts, Contents, ProviderFacts
from kilonova.testing import MariaDB, Services
from kilonova.testing.server import run

from .stock.environment import StockEnvironment

CONSUMERS_EACH, TRAITS_EACH, TIMEOUT = 20, 30, 3600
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


async def fill(url: str, count: int) -> None:
    settings = Settings.model_validate({"database": {"connection": url}})
    async with open_store(settings, migrate=True) as store:
        side = OurSide(store, lambda title, total: contextlib.nullcontext(lambda done: None))
        await side.replace(await side.read(), invented(count))


def measure(count: int, stock: StockEnvironment, services: Services, server: MariaDB) -> None:
    full, empty, theirs = (server.create_database() for _ in range(3))
    config = services.config(placement_database={"connection": theirs})
    run([stock.bin / "placement-manage", "--config-file", config, "db", "sync"])
    services.run("db", "sync", "--database", empty).check_returncode()
    asyncio.run(fill(full, count))

    def timed(title: str, action: str, url: str, *flags: str) -> None:
        words = ["placement", action, "--placement-config", config, "--database", url, "--json"]
        began, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
        done = services.run(*words, *flags, timeout=TIMEOUT)
        seconds, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
        if done.returncode:
            raise SystemExit(f"No figures: {done.stderr}{done.stdout[:2000]}")
        report = json.loads(done.stdout)
        print(
            f"{title:<24} {seconds:6.1f} s, {after.ru_utime - before.ru_utime:6.1f} s of CPU, "
            f"{after.ru_maxrss // 1024:5} MiB so far: {report['outcome']}, "
            f"{report['added']:,} added, {report['changed']:,} changed"
        )

    timed("copy-out, all", "copy-out", full)
    timed("copy-in, all", "copy-in", empty)
    timed("copy-in --dry-run", "copy-in", empty, "--dry-run")
    server.query("UPDATE consumers SET generation = 2 WHERE id % 100 = 0", theirs)
    timed("copy-in, 1% changed", "copy-in", empty, "--overwrite")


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
        MariaDB() as server,
    ):
        measure(args.hosts, stock, services, server)


if __name__ == "__main__":
    main()
