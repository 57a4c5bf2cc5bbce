"""Builds and deletes without end through the REST API: memory and the database have to stay flat.

The cloud is one ``kilonova up`` on SQLite. The last third of the run is compared with the middle
third, as caches and the change feed fill during the first.
"""

import argparse
import asyncio
import contextlib
import signal
import sqlite3
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import httpx
from kilonova.testing import Process, Services

from . import meters
from .cloud import log_in
from .contenders import SET_UP_TIMEOUT
from .replies import WrongRun

CLIENTS, SERVERS_A_REQUEST, SAMPLES = 4, 25, 12
FLAT_MEMORY, FLAT_DATABASE = 1.05, 1.25  # the database swings with the rate, and with each purge


@dataclass(frozen=True)
class Sample:
    """The size of the cloud at one moment."""

    memory_mib: float
    database_mib: float
    servers: int

    @classmethod
    def of(cls, cloud: Process, state: Path) -> "Sample":
        query = (
            "SELECT page_count * page_size, (SELECT COUNT(*) FROM servers)"
            " FROM pragma_page_count, pragma_page_size"
        )
        with contextlib.closing(sqlite3.connect(state / "kilonova.db")) as database:
            size, servers = database.execute(query).fetchone()
        return cls(meters.memory([cloud]).largest_rss_mib, size / meters.MIB, servers)


async def build_and_delete(client: httpx.AsyncClient, image: str, name: str) -> None:
    """Build one request's servers, wait until they are ACTIVE, and delete them."""
    servers = "/compute/v2.1/servers"

    async def listed(**filters: str) -> list[str]:
        reply = await client.get(servers, params={"name": f"^{name}-", **filters})
        return [server["id"] for server in reply.raise_for_status().json()["servers"]]

    new = {"name": name, "flavorRef": "1", "imageRef": image, "max_count": SERVERS_A_REQUEST}
    (await client.post(servers, json={"server": new})).raise_for_status()
    while await listed(status="BUILD"):  # noqa: ASYNC110
        await asyncio.sleep(0.1)
    if len(built := await listed(status="ACTIVE")) != SERVERS_A_REQUEST:
        raise WrongRun(f"only {len(built)} of {SERVERS_A_REQUEST} servers became ACTIVE")
    for reply in await asyncio.gather(*(client.delete(f"{servers}/{uuid}") for uuid in built)):
        reply.raise_for_status()


async def soak(cloud: Process, state: Path, builds: int) -> list[Sample]:
    requests, samples = -(-builds // SERVERS_A_REQUEST), list[Sample]()
    numbers, done, began = iter(range(requests)), 0, time.monotonic()

    async def work(client: httpx.AsyncClient, image: str) -> None:
        nonlocal done
        for number in numbers:
            await build_and_delete(client, image, f"soak-{number}")
            done += 1
            if done * SAMPLES >= requests * (len(samples) + 1):
                samples.append(now := Sample.of(cloud, state))
                print(
                    f"{done * SERVERS_A_REQUEST:>8,} {time.monotonic() - began:>8.0f} "
                    f"{now.memory_mib:>11.1f} {now.database_mib:>13.1f} {now.servers:>15,}",
                    flush=True,
                )

    print("  builds  seconds  memory MiB  database MiB  stored servers")
    async with httpx.AsyncClient(timeout=120, trust_env=False) as client:
        await log_in(client, state)
        image = (await client.get("/image/v2/images")).json()["images"][0]["id"]
        await asyncio.gather(*(work(client, image) for _ in range(CLIENTS)))
    return samples


def is_flat(what: str, sizes: list[float], most: float) -> bool:
    third = len(sizes) // 3
    ratio = max(sizes[-third:]) / max(sizes[third:-third])
    print(f"{what}: {ratio:.3f} times its peak in the middle third. Up to {most} counts as flat.")
    return ratio <= most


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--builds", type=int, default=100_000, help="(%(default)s)")
    parser.add_argument("--hosts", type=int, default=100, help="(%(default)s)")
    parser.add_argument(
        "--retention", type=float, default=5, help="in seconds, or 0 for none (%(default)s)"
    )
    args = parser.parse_args()
    if args.builds < SAMPLES * SERVERS_A_REQUEST:
        parser.error(f"--builds must be at least {SAMPLES * SERVERS_A_REQUEST}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory(prefix="kilonova-benchmark-") as folder,
        Services(Path(folder)) as services,
    ):
        state = services.folder / "state"
        config = services.config(
            conductor={"retention_time": args.retention} if args.retention else {},
            kilonova_api={"token_lifetime": 86400},
        )
        flags = ("--config-file", config, "--state-dir", state, "--hosts", args.hosts, "--port", 0)
        cloud = services.start("up", *flags, timeout=SET_UP_TIMEOUT)
        samples = asyncio.run(soak(cloud, state, args.builds))
    memory = is_flat("Memory", [each.memory_mib for each in samples], FLAT_MEMORY)
    database = is_flat("The database", [each.database_mib for each in samples], FLAT_DATABASE)
    return 0 if memory and (database or not args.retention) else 1


if __name__ == "__main__":
    raise SystemExit(main())
