"""The two Placement APIs, each with the fleet in it, and the command line of their benchmarks."""

import argparse
import contextlib
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import httpx
import yaml
from kilonova.testing import MariaDB, MissingProgram, Process, Services, free_port
from kilonova.testing.server import HOST, run

from . import meters
from .contenders import SERVICE_DOWN_TIME, SET_UP_TIMEOUT
from .replies import WrongRun
from .stock.deployment import WORKERS
from .stock.environment import ROOT, StockEnvironment

FEWEST_HOSTS = 100  # with fewer, a benchmark's claims could fill a host
_SEED_STOCK = f"""
import json, sys, sqlalchemy as sa
from {__package__}.stock.inside.seed import load_placement
with sa.create_engine(sys.argv[2]).begin() as db, open(sys.argv[1]) as file:
    load_placement(db, json.load(file))
    db.execute(sa.text("ANALYZE TABLE " + ", ".join(sa.inspect(db).get_table_names())))
"""


@dataclass(frozen=True)
class Placement:
    """A Placement API that is running, and an administrator's token for it."""

    name: str
    url: str
    token: str
    process: Process


@contextlib.contextmanager
def kilonova(database: MariaDB, fleet_file: Path) -> Iterator[Placement]:
    port, folder = free_port(), fleet_file.with_name("kilonova")
    with Services(folder) as services:
        config = services.config(DEFAULT={"service_down_time": SERVICE_DOWN_TIME})
        process = services.start(
            *("up", "--fleet", fleet_file, "--only", "api", "--port", port, "--state-dir", folder),
            *("--database", database.create_database(), "--config-file", config),
            timeout=SET_UP_TIMEOUT,
        )
        auth = yaml.safe_load((folder / "clouds.yaml").read_text())["clouds"]["kilonova"]["auth"]
        user = {"name": auth["username"], "password": auth["password"], "domain": {"id": "default"}}
        login = {"auth": {"identity": {"methods": ["password"], "password": {"user": user}}}}
        url = f"http://{HOST}:{port}"
        reply = httpx.post(f"{url}/identity/v3/auth/tokens", json=login, trust_env=False)
        yield Placement("kilonova", f"{url}/placement", reply.headers["X-Subject-Token"], process)


class StockPlacement:
    """Stock Placement's database, and the servers on it."""

    def __init__(self, stock: StockEnvironment, database: MariaDB, fleet_file: Path) -> None:
        self._bin, self._fleet_file = stock.bin, fleet_file
        self._url = database.create_database()
        database.query("ALTER DATABASE CHARACTER SET utf8", self._url)

    def load(self) -> None:
        """Call this while it serves, as Placement registers the standard names when it starts."""
        run([self._bin / "python", "-c", _SEED_STOCK, self._fleet_file, self._url], cwd=ROOT)

    @contextlib.contextmanager
    def serving(
        self, name: str, options: Mapping[str, Mapping[str, object]]
    ) -> Iterator[Placement]:
        port, folder = free_port(), self._fleet_file.with_name(name)
        with Services(folder) as services:
            config = services.config(
                api={"auth_strategy": "noauth2"},
                placement_database={"connection": self._url},
                **options,
            ).rename(folder / "placement.conf")
            run([self._bin / "placement-manage", "--config-file", config, "db", "sync"])
            flags = [f"--bind={HOST}:{port}", f"--workers={WORKERS}", "--timeout=600"]
            command = [self._bin / "gunicorn", *flags, "--no-control-socket"]
            process = Process(
                [*command, "placement.wsgi.api:application"],
                folder / "placement.log",
                {"OS_PLACEMENT_CONFIG_DIR": str(folder)},
            )
            services.processes.append(process)
            process.wait_for("Listening at", SET_UP_TIMEOUT)
            url = f"http://{HOST}:{port}"
            httpx.get(url, timeout=SET_UP_TIMEOUT, trust_env=False).raise_for_status()
            meters.wait_until_idle([process])
            yield Placement(name, url, "admin", process)


def parser(module: str, description: str) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(prog=f"python -m benchmarks.{module}", description=description)
    add = made.add_argument
    add("--hosts", type=int, default=10_000, help="the size of the fleet (%(default)s)")
    add("--stock-venv", type=Path, metavar="DIR", help="use this venv as it is; install nothing")
    add("--json", type=Path, default=Path(f".benchmark/{module}.json"), help="(%(default)s)")
    return made


@contextlib.contextmanager
def prepared(
    parser: argparse.ArgumentParser, args: argparse.Namespace
) -> Iterator[tuple[StockEnvironment, Path]]:
    """Check the arguments, and yield stock and a folder for logs, which a wrong run leaves."""
    if args.hosts < FEWEST_HOSTS:
        parser.error(f"a fleet needs at least {FEWEST_HOSTS} hosts")
    if args.stock_venv and not (args.stock_venv / "bin" / "placement-manage").exists():
        parser.error(f"{args.stock_venv} is not a venv with Placement in it")
    stock = StockEnvironment(args.stock_venv) if args.stock_venv else StockEnvironment.install()

    # Python's default for SIGTERM would leave the servers running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="kilonova-benchmark-"))
    try:
        yield stock, folder
    except (MissingProgram, WrongRun, KeyboardInterrupt) as error:
        sys.exit(f"No figures: {str(error) or 'interrupted'}\nThe logs are in {folder}")
    shutil.rmtree(folder)
