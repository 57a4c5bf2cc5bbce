"""A whole cloud with an agent for every host: its cost while idle, and builds from REST to ACTIVE.

Stock would need a nova-compute process for each of these hosts, so the peer here is an earlier
kilonova. ``benchmarks.whole_nova`` compares builds with stock's on a few hosts.
"""

import argparse
import asyncio
import signal
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx
import yaml
from kilonova.testing import MariaDB, Process, RabbitMQ, Services
from kilonova.testing.services import READY

from .builds import Target, burst
from .contenders import SET_UP_TIMEOUT
from .history import install_commit, spawn
from .replies import WrongRun
from .spread import Spread

DOWN_TIME = 60  # the default, as are heartbeats every 10 s and reports every 60 s
SETTLE_SECONDS = 10
WARM_UP_BUILDS = 100
OURS = Path(sys.executable)

Figures = dict[str, float]  # of one run, by what they measure


@dataclass(frozen=True)
class WholeCloud:
    """The control plane in one process, and all the agents in another."""

    database: MariaDB
    target: Target

    @classmethod
    def start(
        cls, python: Path, broker: RabbitMQ, database: MariaDB, services: Services, hosts: int
    ) -> "WholeCloud":
        url = database.create_database()
        config = services.config(
            DEFAULT={"transport_url": broker.create_bus()}, database={"connection": url}
        )

        def up(state: str, *flags: object) -> list[Process]:
            shared = ("--config-file", config, "--state-dir", services.folder / state)
            process = spawn(services, python, "up", *shared, *flags)
            process.wait_for(READY, SET_UP_TIMEOUT)
            return [process]

        processes = {
            "control plane": up(
                "control", "--hosts", hosts, "--port", 0, "--only", "api,conductor,scheduler"
            ),
            "agents": up("agents", "--only", "compute"),
            "broker": [broker.process],
            "database": [database.process],
        }
        return cls(database, asyncio.run(target_of(services.folder / "control", url, processes)))

    def figure(self, query: str) -> float:
        return float(self.database.query(query, self.target.database_url))


async def log_in(client: httpx.AsyncClient, state: Path) -> None:
    """Point a client at the cloud that has this state folder, as its admin."""
    auth = yaml.safe_load((state / "clouds.yaml").read_text())["clouds"]["kilonova"]["auth"]
    domain = {"id": "default"}
    user = {"name": auth["username"], "password": auth["password"], "domain": domain}
    login = {
        "identity": {"methods": ["password"], "password": {"user": user}},
        "scope": {"project": {"name": auth["project_name"], "domain": domain}},
    }
    reply = await client.post(f"{auth['auth_url']}/auth/tokens", json={"auth": login})
    client.headers["X-Auth-Token"] = reply.raise_for_status().headers["X-Subject-Token"]
    client.base_url = auth["auth_url"].removesuffix("/identity/v3")


async def target_of(state: Path, url: str, processes: Mapping[str, Sequence[Process]]) -> Target:
    """Log in to the cloud that has this state folder and database, and find what to build."""
    async with httpx.AsyncClient(timeout=120, trust_env=False) as client:
        await log_in(client, state)
        flavor = (await client.get("/compute/v2.1/flavors")).json()["flavors"][0]["id"]
        image = (await client.get("/image/v2/images")).json()["images"][0]["id"]
    return Target(
        str(client.base_url.join("/compute/v2.1/servers")),
        {"X-Auth-Token": client.headers["X-Auth-Token"]},
        {"flavorRef": flavor, "imageRef": image},
        url,
        "SELECT COUNT(*) FROM servers WHERE status = 'ACTIVE'",
        processes,
    )


def idle(cloud: WholeCloud, seconds: float) -> Figures:
    silence = "SELECT MAX(seconds - heard_at) FROM heartbeats, listening"
    revision, clock = "SELECT value FROM revision", "SELECT seconds FROM listening"
    first_revision, first_clock = cloud.figure(revision), cloud.figure(clock)
    before, began, longest = cloud.target.cpu_seconds(), time.monotonic(), 0.0
    while time.monotonic() - began < seconds:
        time.sleep(5)
        longest = max(longest, cloud.figure(silence))
    elapsed, after = time.monotonic() - began, cloud.target.cpu_seconds()
    if longest > DOWN_TIME:
        raise WrongRun(f"a running host was silent for {longest:.0f} s, and so marked down")
    if cloud.figure(clock) - first_clock < elapsed / 2:
        raise WrongRun("the conductor did not listen to the heartbeats")
    shares = {part: (after[part] - before[part]) / elapsed * 100 for part in after}
    return with_total("Idle, % of a core", shares) | {
        "Longest silence of a host, s": longest,
        "Changes committed while idle": cloud.figure(revision) - first_revision,
    }


def builds(target: Target, count: int) -> Figures:
    measured = asyncio.run(burst(target, count))
    rate = {"Builds a second": measured.per_second}
    return rate | with_total("CPU for a build, ms", measured.cpu_ms)


def with_total(title: str, parts: Mapping[str, float]) -> Figures:
    return {title: sum(parts.values())} | {f"{title}: {p}": each for p, each in parts.items()}


def measure(python: Path, folder: Path, args: argparse.Namespace) -> list[Figures]:
    """Start a cloud once, as that takes longest, and make every run on it."""
    with (
        RabbitMQ() as broker,
        MariaDB("--innodb-buffer-pool-size=2G") as database,
        Services(folder) as services,
    ):
        cloud = WholeCloud.start(python, broker, database, services, args.hosts)
        time.sleep(SETTLE_SECONDS)
        runs = [idle(cloud, args.idle_seconds) for _ in range(args.runs)]
        builds(cloud.target, WARM_UP_BUILDS)
        return [run | builds(cloud.target, args.builds) for run in runs]


def print_table(ours: Sequence[Figures], peer: str | None, theirs: Sequence[Figures]) -> None:
    """Print each figure's median and range. With a peer, add its own, and the ratio to it."""
    columns = ["kilonova", peer, f"kilonova / {peer}"] if peer else ["kilonova"]
    print(f"| | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name in ours[0]:
        figures, baselines = [run[name] for run in ours], [run[name] for run in theirs]
        cells: list[object] = [Spread.of(figures)]
        if peer:
            ratio = Spread.of_ratios(figures, baselines) if all(baselines) else ""
            cells += [Spread.of(baselines), ratio]
        print(f"| {name} | {' | '.join(map(str, cells))} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cloud", description=__doc__)
    parser.add_argument("--hosts", type=int, default=10_000, help="(%(default)s)")
    parser.add_argument("--idle-seconds", type=float, default=20, help="in a run (%(default)s)")
    parser.add_argument("--builds", type=int, default=1000, help="in a run (%(default)s)")
    parser.add_argument("--runs", type=int, default=3, help="(%(default)s)")
    parser.add_argument("--beside", metavar="COMMIT", help="also measure this one, from git")
    args = parser.parse_args()
    if min(args.hosts, args.idle_seconds, args.builds, args.runs) <= 0:
        parser.error("every number must be positive")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="kilonova-benchmark-") as name:
        folder, theirs = Path(name), []
        if args.beside:
            theirs = measure(install_commit(args.beside, folder), folder / "theirs", args)
        print_table(measure(OURS, folder / "ours", args), args.beside, theirs)


if __name__ == "__main__":
    main()
