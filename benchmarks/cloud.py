"""A whole cloud with an agent for every host: its cost while idle, and builds from REST to ACTIVE.

Stock has no counterpart here, as it would need a nova-compute process for every host.
"""

import argparse
import asyncio
import signal
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

import httpx
import yaml
from kilonova.testing import MariaDB, Process, RabbitMQ, Services

from . import meters
from .contenders import SET_UP_TIMEOUT
from .replies import WrongRun

DOWN_TIME = 60  # the default, as are heartbeats every 10 s and reports every 60 s
CALLS_IN_FLIGHT = 32


class WholeCloud:
    """The control plane in one process, and all the agents in another."""

    def __init__(self, broker: RabbitMQ, database: MariaDB, services: Services, hosts: int) -> None:
        self._database, self._url = database, database.create_database()
        config = services.config(
            DEFAULT={"transport_url": broker.create_bus()}, database={"connection": self._url}
        )

        def up(state: str, *flags: object) -> Process:
            shared = ("--config-file", config, "--state-dir", services.folder / state)
            return services.start("up", *shared, *flags, timeout=SET_UP_TIMEOUT)

        self.processes: Mapping[str, Process] = {
            "control plane": up(
                "control", "--hosts", hosts, "--port", 0, "--only", "api,conductor,scheduler"
            ),
            "agents": up("agents", "--only", "compute"),
            "broker": broker.process,
            "database": database.process,
        }
        self.state = services.folder / "control"

    def figure(self, query: str) -> float:
        return float(self._database.query(query, self._url))

    def cpu(self) -> dict[str, float]:
        return {name: meters.cpu_seconds([process]) for name, process in self.processes.items()}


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


def idle(cloud: WholeCloud, seconds: float) -> None:
    silence = "SELECT MAX(seconds - heard_at) FROM heartbeats, listening"
    revision, clock = "SELECT value FROM revision", "SELECT seconds FROM listening"
    first_revision, first_clock = cloud.figure(revision), cloud.figure(clock)
    before, began, longest = cloud.cpu(), time.monotonic(), 0.0
    while time.monotonic() - began < seconds:
        time.sleep(5)
        longest = max(longest, cloud.figure(silence))
    elapsed = time.monotonic() - began
    if longest > DOWN_TIME:
        raise WrongRun(f"a running host was silent for {longest:.0f} s, and so marked down")
    listened = cloud.figure(clock) - first_clock
    print(f"Idle for {elapsed:.0f} s, of which {listened:.0f} s counted as listening:")
    print(f"  the longest silence of a host was {longest:.1f} s; at {DOWN_TIME} s it would be down")
    print(f"  reports wrote {cloud.figure(revision) - first_revision:.0f} revisions")
    for name, after in cloud.cpu().items():
        print(f"  {name}: {(after - before[name]) / elapsed:.0%} of a core")


async def builds(cloud: WholeCloud, count: int) -> None:
    async with httpx.AsyncClient(timeout=120, trust_env=False) as client:
        await log_in(client, cloud.state)
        flavor = (await client.get("/compute/v2.1/flavors")).json()["flavors"][0]["id"]
        image = (await client.get("/image/v2/images")).json()["images"][0]["id"]
        numbers = iter(range(count))

        async def ask() -> None:
            for number in numbers:
                server = {"name": f"server-{number}", "flavorRef": flavor, "imageRef": image}
                (
                    await client.post("/compute/v2.1/servers", json={"server": server})
                ).raise_for_status()

        before, began = cloud.cpu(), time.monotonic()
        await asyncio.gather(*(ask() for _ in range(CALLS_IN_FLIGHT)))
    while cloud.figure("SELECT COUNT(*) FROM operations"):  # noqa: ASYNC110
        await asyncio.sleep(0.1)
    elapsed = time.monotonic() - began
    if (active := cloud.figure("SELECT COUNT(*) FROM servers WHERE status = 'ACTIVE'")) != count:
        raise WrongRun(f"only {active:.0f} of {count} servers became ACTIVE")
    print(
        f"{count} builds from REST to ACTIVE, beside the heartbeats: {count / elapsed:.0f} a second"
    )
    for name, after in cloud.cpu().items():
        print(f"  {name}: {(after - before[name]) / count * 1000:.1f} ms of CPU a build")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cloud", description=__doc__)
    parser.add_argument("--hosts", type=int, default=10_000, help="(%(default)s)")
    parser.add_argument("--idle-seconds", type=float, default=75, help="(%(default)s)")
    parser.add_argument("--builds", type=int, default=1000, help="(%(default)s)")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory(prefix="kilonova-benchmark-") as folder,
        RabbitMQ() as broker,
        MariaDB("--innodb-buffer-pool-size=2G") as database,
        Services(Path(folder)) as services,
    ):
        cloud = WholeCloud(broker, database, services, args.hosts)
        idle(cloud, args.idle_seconds)
        asyncio.run(builds(cloud, args.builds))


if __name__ == "__main__":
    main()
