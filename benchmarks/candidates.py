"""Measures GET /allocation_candidates beside stock Placement, on a private MariaDB."""

import argparse
import contextlib
import json
import shutil
import signal
import statistics
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import httpx
import yaml
from kilonova.testing import MariaDB, MissingProgram, Process, Services, free_port
from kilonova.testing.server import HOST, run
from rich import box
from rich.console import Console
from rich.table import Table

from . import fleet, meters
from .contenders import SERVICE_DOWN_TIME, SET_UP_TIMEOUT
from .fleet import Json
from .replies import WrongRun
from .stock.deployment import WORKERS
from .stock.environment import ROOT, StockEnvironment

LIMIT = 1000
WIDE_HOSTS, CHILDREN, DEVICE = 2, 8, "CUSTOM_DEVICE"
MAX_CALLS, SECONDS_PER_CASE, TIMEOUT = 200, 10, 120
TUNING: Mapping[str, Mapping[str, object]] = {
    "placement": {
        "max_allocation_candidates": LIMIT,
        "allocation_candidates_generation_strategy": "breadth-first",
    },
    "workarounds": {"optimize_for_wide_provider_trees": True},
}
_SEED_STOCK = f"""
import json, sys, sqlalchemy as sa
from {__package__}.stock.inside.seed import load_placement
with sa.create_engine(sys.argv[2]).begin() as db, open(sys.argv[1]) as file:
    load_placement(db, json.load(file))
    db.execute(sa.text("ANALYZE TABLE " + ", ".join(sa.inspect(db).get_table_names())))
"""


@dataclass(frozen=True)
class Case:
    """One query, with what a right answer to it holds."""

    name: str
    query: str
    candidates: int
    trees: int
    claims: bool = False  # claim a candidate after each call, as a scheduler would


@dataclass(frozen=True)
class Timing:
    """How long one contender took to answer one case."""

    case: str
    contender: str
    calls: int  # 0 if the first was not answered in time, and the figures are that wait
    first_ms: float
    median_ms: float


def flat_case(hosts: int) -> Case:
    resources = ",".join(f"{name}:{amount}" for name, amount in fleet.SMALLEST.items())
    count = min(hosts, LIMIT)
    return Case(f"{hosts:,} hosts", f"resources={resources}", count, count, claims=True)


def wide_case(groups: int) -> Case:
    query = "".join(f"resources{n + 1}={DEVICE}:1&" for n in range(groups)) + "group_policy=none"
    expected = (LIMIT, WIDE_HOSTS) if groups <= CHILDREN else (0, 0)
    return Case(f"{groups} groups on {CHILDREN} children", query, *expected)


class PlacementClient:
    """Sends the queries of a case to a Placement API, and checks each answer."""

    def __init__(self, name: str, url: str, token: str) -> None:
        self._name = name
        headers = {"X-Auth-Token": token, "OpenStack-API-Version": "placement 1.39"}
        self.http = httpx.Client(base_url=url, headers=headers, timeout=TIMEOUT, trust_env=False)

    def add_wide_trees(self) -> None:
        def provider(name: str, parent: str | None) -> str:
            body = {"name": name, "parent_provider_uuid": parent}
            return str(self._send("POST", "/resource_providers", body).json()["uuid"])

        self._send("PUT", f"/resource_classes/{DEVICE}")
        stock = {"resource_provider_generation": 0, "inventories": {DEVICE: {"total": 1}}}
        for host in range(WIDE_HOSTS):
            root = provider(f"wide{host}", None)
            for number in range(CHILDREN):
                child = provider(f"wide{host}-{number}", root)
                self._send("PUT", f"/resource_providers/{child}/inventories", stock)

    def measure(self, case: Case) -> Timing:
        """Time one call after another, up to the last byte. Each answer is then checked."""
        print(f"{self._name}: {case.name}", file=sys.stderr, flush=True)
        times: list[float] = []
        while len(times) < MAX_CALLS and (len(times) < 3 or sum(times) < SECONDS_PER_CASE * 1000):
            began = time.perf_counter()
            try:
                reply = self._send("GET", f"/allocation_candidates?{case.query}&limit={LIMIT}")
            except httpx.ReadTimeout:
                return Timing(case.name, self._name, 0, TIMEOUT * 1000, TIMEOUT * 1000)
            times.append((time.perf_counter() - began) * 1000)
            found = self._checked(case, reply.json())
            if case.claims:
                self._claim(found[len(times) % len(found)])
        return Timing(case.name, self._name, len(times), times[0], statistics.median(times[1:]))

    def _checked(self, case: Case, answer: Json) -> list[Json]:
        found: list[Json] = answer["allocation_requests"]
        distinct = {json.dumps(one["mappings"], sort_keys=True) for one in found}
        summaries = answer["provider_summaries"]
        roots = {summaries[u]["root_provider_uuid"] for one in found for u in one["allocations"]}
        if (len(distinct), len(roots)) != (case.candidates, case.trees):
            raise WrongRun(
                f"{self._name} gave {len(distinct)} candidates on {len(roots)} trees for "
                f"{case.name}, not {case.candidates} on {case.trees}."
            )
        return found

    def _claim(self, candidate: Json) -> None:
        owner = {"project_id": "project", "user_id": "user", "consumer_type": "INSTANCE"}
        body = candidate | owner | {"consumer_generation": None}
        self._send("PUT", f"/allocations/{uuid.uuid4()}", body)

    def _send(self, method: str, path: str, body: object = None) -> httpx.Response:
        reply = self.http.request(method, path, json=body)
        if not reply.is_success:
            raise WrongRun(f"{self._name} answered {method} {path} with: {reply.text[:500]}")
        return reply


@contextlib.contextmanager
def kilonova(database: MariaDB, fleet_file: Path) -> Iterator[PlacementClient]:
    port, folder = free_port(), fleet_file.with_name("kilonova")
    with Services(folder) as services:
        config = services.config(DEFAULT={"service_down_time": SERVICE_DOWN_TIME})
        services.start(
            *("up", "--fleet", fleet_file, "--only", "api", "--port", port, "--state-dir", folder),
            *("--database", database.create_database(), "--config-file", config),
            timeout=SET_UP_TIMEOUT,
        )
        auth = yaml.safe_load((folder / "clouds.yaml").read_text())["clouds"]["kilonova"]["auth"]
        user = {"name": auth["username"], "password": auth["password"], "domain": {"id": "default"}}
        login = {"auth": {"identity": {"methods": ["password"], "password": {"user": user}}}}
        url = f"http://{HOST}:{port}"
        reply = httpx.post(f"{url}/identity/v3/auth/tokens", json=login, trust_env=False)
        client = PlacementClient("kilonova", f"{url}/placement", reply.headers["X-Subject-Token"])
        with client.http:
            yield client


class StockPlacement:
    """Stock Placement's database, with the fleet in it."""

    def __init__(self, stock: StockEnvironment, database: MariaDB, fleet_file: Path) -> None:
        self._bin, self._fleet_file = stock.bin, fleet_file
        self._url = database.create_database()
        database.query("ALTER DATABASE CHARACTER SET utf8", self._url)

    def load(self) -> None:
        run([self._bin / "python", "-c", _SEED_STOCK, self._fleet_file, self._url], cwd=ROOT)

    @contextlib.contextmanager
    def serving(
        self, name: str, options: Mapping[str, Mapping[str, object]]
    ) -> Iterator[PlacementClient]:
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
            client = PlacementClient(name, f"http://{HOST}:{port}", "admin")
            with client.http:
                client.http.get("/").raise_for_status()
                meters.wait_until_idle([process])
                yield client


def measure(hosts: int, environment: StockEnvironment, folder: Path) -> Iterator[Timing]:
    fleet_file = folder / "fleet.json"
    fleet_file.write_text(json.dumps(fleet.generate(hosts)))
    cases = [flat_case(hosts), wide_case(CHILDREN), wide_case(CHILDREN + 1)]
    with MariaDB("--innodb-buffer-pool-size=2G") as database:
        stock = StockPlacement(environment, database, fleet_file)
        with stock.serving("stock", {}) as client:
            stock.load()  # only now, as Placement registers the standard names when it starts
            client.add_wide_trees()
            yield client.measure(cases[0])  # untuned, the wide cases would use up the memory
        with stock.serving("stock-tuned", TUNING) as client:
            yield from map(client.measure, cases)
        with kilonova(database, fleet_file) as client:
            client.add_wide_trees()
            yield from map(client.measure, cases)


def show(timings: Sequence[Timing]) -> None:
    ours = {one.case: one.median_ms for one in timings if one.contender == "kilonova"}
    table = Table("case", "server", "calls", "first, ms", "median, ms", "ratio", box=box.SIMPLE)
    for one in sorted(timings, key=lambda one: list(ours).index(one.case)):
        figures = (one.first_ms, one.median_ms, one.median_ms / ours[one.case])
        shown = (f"{'' if one.calls else '> '}{figure:,.1f}" for figure in figures)
        table.add_row(one.case, one.contender, str(one.calls), *shown)
    Console(width=100).print(table)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.candidates", description=__doc__)
    add = parser.add_argument
    add("--hosts", type=int, default=10_000, help="the size of the fleet (%(default)s)")
    add("--stock-venv", type=Path, metavar="DIR", help="use this venv as it is; install nothing")
    add("--json", type=Path, default=Path(".benchmark/candidates.json"), help="(%(default)s)")
    args = parser.parse_args()
    if args.hosts < 100:  # with fewer, the claims between calls could fill a host
        parser.error("a fleet needs at least 100 hosts")
    if args.stock_venv and not (args.stock_venv / "bin" / "placement-manage").exists():
        parser.error(f"{args.stock_venv} is not a venv with Placement in it")
    stock = StockEnvironment(args.stock_venv) if args.stock_venv else StockEnvironment.install()

    # Python's default for SIGTERM would leave the servers running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="kilonova-benchmark-"))
    try:
        timings = list(measure(args.hosts, stock, folder))
    except (MissingProgram, WrongRun, KeyboardInterrupt) as error:
        sys.exit(f"No figures: {str(error) or 'interrupted'}\nThe logs are in {folder}")
    shutil.rmtree(folder)
    args.json.parent.mkdir(parents=True, exist_ok=True)
    args.json.write_text(json.dumps([asdict(one) for one in timings], indent=2))
    show(timings)
    print(f"Written to {args.json}")


if __name__ == "__main__":
    main()
