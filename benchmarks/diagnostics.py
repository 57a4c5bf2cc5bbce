"""The server's CPU for one `explain` and one `capacity`, beside one of stock's placements."""

import argparse
import json
import signal
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import httpx
import yaml
from kilonova.testing import MariaDB, Process, RabbitMQ, Services

from . import fleet, meters
from .contenders import SERVICE_DOWN_TIME, SET_UP_TIMEOUT, Testbed
from .measure import Effort, ScenarioRunner
from .scenarios import DEFAULT
from .stock import deployment
from .stock.environment import StockEnvironment

FEWEST_HOSTS = 30
STOCK_SECONDS = 5
REPEATS = 40  # CPU time is counted in steps of 10 ms
# Each question, with its request and a field that a real answer fills.
QUESTIONS = {
    "explain": ("/explain?flavor=medium&host=host00001", "winner"),
    "explain, refused": ("/explain?flavor=gpu", "remedies"),
    "capacity --flavor": ("/capacity?flavor=medium", "fits"),
    "capacity": ("/capacity", "zones"),
}


def stock_ms(testbed: Testbed, stock: StockEnvironment, fleet_file: Path) -> float:
    """Return the CPU time of one placement, in stock's services and in the database."""
    scenario, folder = replace(DEFAULT, under_load=False), fleet_file.parent
    templates = stock.record(scenario.shapes, testbed.broker.create_bus(), folder)
    runner = ScenarioRunner(testbed, json.loads(fleet_file.read_text()), templates)
    with deployment.serving(testbed, stock, fleet_file, folder / "stock") as contender:
        measured = runner.measure(contender, scenario, Effort([], STOCK_SECONDS))
    cpu = measured.one_at_a_time.cpu_ms_per_placement
    return cpu["services"] + cpu["database"]


def kilonova_ms(testbed: Testbed, fleet_file: Path) -> Iterator[tuple[str, float]]:
    """Yield the CPU time of each question, in the API, the scheduler and the database."""
    state = fleet_file.with_name("state")
    with Services(fleet_file.with_name("kilonova")) as services:
        cloud = services.start(
            *("up", "--fleet", fleet_file, "--only", "api,scheduler", "--port", 0),
            *("--config-file", services.config(DEFAULT={"service_down_time": SERVICE_DOWN_TIME})),
            *("--database", testbed.database.create_database(), "--state-dir", state),
            *("--transport-url", testbed.broker.create_bus()),
            timeout=SET_UP_TIMEOUT,
        )
        servers = [cloud, testbed.database.process]
        with httpx.Client(timeout=60, trust_env=False) as client:
            _log_in(client, state / "clouds.yaml")
            meters.wait_until_idle(servers)
            # The first after any change to the fleet copies all of the index, not only its usage.
            yield "explain, the first", _cost(client, servers, *QUESTIONS["explain"], repeats=1)
            for name, (path, field) in QUESTIONS.items():
                yield name, _cost(client, servers, path, field, REPEATS)


def _log_in(client: httpx.Client, clouds: Path) -> None:
    auth = yaml.safe_load(clouds.read_text())["clouds"]["kilonova"]["auth"]
    user = {"name": auth["username"], "password": auth["password"], "domain": {"id": "default"}}
    identity = {"methods": ["password"], "password": {"user": user}}
    reply = client.post(f"{auth['auth_url']}/auth/tokens", json={"auth": {"identity": identity}})
    client.headers["X-Auth-Token"] = reply.raise_for_status().headers["X-Subject-Token"]
    client.base_url = httpx.URL(auth["auth_url"].replace("/identity/v3", "/kilonova/v1"))


def _cost(
    client: httpx.Client, servers: list[Process], path: str, field: str, repeats: int
) -> float:
    before = meters.cpu_seconds(servers)
    for _ in range(repeats):
        if not client.get(path).raise_for_status().json()[field]:
            sys.exit(f"No figures: the answer to {path} has no {field}.")
    return 1000 * (meters.cpu_seconds(servers) - before) / repeats


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.diagnostics", description=__doc__)
    parser.add_argument("--hosts", type=int, default=10_000, help="(%(default)s)")
    parser.add_argument("--stock-venv", type=Path, metavar="DIR", help="use this venv as it is")
    args = parser.parse_args()
    if args.hosts < FEWEST_HOSTS:
        parser.error(f"a fleet needs at least {FEWEST_HOSTS} hosts")
    if args.stock_venv and not (args.stock_venv / "bin" / "nova-scheduler").exists():
        parser.error(f"{args.stock_venv} is not a venv with Nova in it")
    # Python's default for SIGTERM would leave the servers running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    stock = StockEnvironment(args.stock_venv) if args.stock_venv else StockEnvironment.install()
    testbed = Testbed(RabbitMQ(), MariaDB("--innodb-buffer-pool-size=2G"))
    with tempfile.TemporaryDirectory() as folder, testbed.broker, testbed.database:
        fleet_file = Path(folder, "fleet.json")
        fleet_file.write_text(json.dumps(fleet.generate(args.hosts)))
        print(f"{args.hosts:,} hosts. CPU time of the services and the database:", flush=True)
        baseline = stock_ms(testbed, stock, fleet_file)
        print(f"{'one stock placement':22}{baseline:9.1f} ms", flush=True)
        for name, cost in kilonova_ms(testbed, fleet_file):
            print(f"{name:22}{cost:9.1f} ms{cost / baseline:9.1%} of stock's", flush=True)


if __name__ == "__main__":
    main()
