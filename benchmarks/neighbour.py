"""Times one project's plain calls while another keeps the same scheduler busy."""

import argparse
import asyncio
import contextlib
import json
import multiprocessing
import signal
import statistics
import tempfile
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from multiprocessing.synchronize import Event
from pathlib import Path

import uvloop
from kilonova.objects import Flavor, RequestSpec
from kilonova.objects.errors import KilonovaError
from kilonova.rpc import Context, RpcClient, SchedulerAPI, open_transport
from kilonova.settings import Settings
from kilonova.testing import MariaDB, RabbitMQ
from oslo_messaging import MessagingTimeout

from . import fleet
from .contenders import Kilonova, Testbed

# No search can tell within its limit whether these groups fit these cards.
CARDS = [{"name": f"gpu{n}", "inventories": {"VGPU": n}} for n in range(101, 116, 2)]
HARD_GROUPS = {f"resources{n}:VGPU": str(n) for n in (25, *range(26, 63, 2))}
HOSTS_WITH_CARDS = 20
TIMEOUT, HARD_TIMEOUT = 120, 15


@dataclass(frozen=True)
class Noise:
    """The calls that the neighbour keeps in flight."""

    name: str
    calls: int
    instances: int = 1
    is_hard: bool = False


NOISES = (
    Noise("None", 0),
    Noise("3 hard searches", 3, is_hard=True),
    Noise("1,500 hard searches", 1500, is_hard=True),
    Noise("256 plain calls", 256),
    Noise("3 calls for 1,000 instances", 3, 1000),
    Noise("1 call for 10,000 instances", 1, 10_000),
)


@contextlib.asynccontextmanager
async def calling(
    url: str, project: str, noise: Noise
) -> AsyncIterator[Callable[[], Awaitable[object]]]:
    """Yield a function that makes one call for a project, with new instances each time."""
    specs, timeout = (HARD_GROUPS, HARD_TIMEOUT) if noise.is_hard else ({}, TIMEOUT)
    flavor = Flavor(name="tiny", vcpus=1, memory_mb=64, root_gb=1, extra_specs=specs)
    spec = RequestSpec.for_build(
        instance_uuid=str(uuid.uuid4()), flavor=flavor, project_id=project, user_id=project
    )
    args = {"spec_obj": spec.obj_to_primitive(), "return_objects": True, "return_alternates": True}
    async with open_transport(Settings.model_validate({"default": {"transport_url": url}})) as bus:
        client = RpcClient(bus, topic=SchedulerAPI.TOPIC, timeout=timeout)

        def call() -> Awaitable[object]:
            new = {"instance_uuids": [str(uuid.uuid4()) for _ in range(noise.instances)]}
            return client.call(Context(), "select_destinations", args | new, version="4.5")

        yield call


def make_noise(url: str, noise: Noise, started: Event) -> None:
    """Call until this process is ended. A hard search that fails is sent again after a second."""

    async def repeat(call: Callable[[], Awaitable[object]]) -> None:
        while True:
            try:
                await call()
            except (KilonovaError, MessagingTimeout):
                if not noise.is_hard:
                    raise
                await asyncio.sleep(1)

    async def run() -> None:
        async with calling(url, "noisy", noise) as call:
            started.set()
            await asyncio.gather(*(repeat(call) for _ in range(noise.calls)))

    uvloop.run(run())


@contextlib.contextmanager
def neighbour(url: str, noise: Noise) -> Iterator[None]:
    """Make noise in another process, so that reading its replies delays no timed call."""
    spawning = multiprocessing.get_context("spawn")
    started = spawning.Event()
    process = spawning.Process(target=make_noise, args=(url, noise, started))
    process.start()
    try:
        started.wait(60)
        yield
        if noise.calls and not process.is_alive():
            raise SystemExit(f"No figures: the neighbour failed, with {noise.name}.")
    finally:
        process.terminate()
        process.join()


async def latencies(url: str, seconds: float) -> list[float]:
    """Make plain calls, one at a time, and return the milliseconds that each took."""
    taken = []
    async with calling(url, "quiet", Noise("quiet", 1)) as call:
        ends = time.perf_counter() + seconds
        while (began := time.perf_counter()) < ends:
            await call()
            taken.append(1000 * (time.perf_counter() - began))
    return taken


def measure(kilonova: Kilonova, seconds: float) -> None:
    print("| The neighbour keeps in flight | Calls | p50, ms | Ratio | Slowest, ms |")
    print("|---|--:|--:|--:|--:|")
    alone = None
    with kilonova.serving(schedulers=1) as contender:
        url = contender.transport_url
        uvloop.run(latencies(url, 1))  # to warm up
        for noise in NOISES:
            with neighbour(url, noise):
                taken = uvloop.run(latencies(url, seconds))
            median = statistics.median(taken)
            alone = alone or median
            figures = f"{len(taken):,} | {median:,.1f} | {median / alone:.1f} | {max(taken):,.0f}"
            print(f"| {noise.name} | {figures} |", flush=True)
            time.sleep(HARD_TIMEOUT if noise.calls else 0)  # for the calls that it left to end


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.neighbour", description=__doc__)
    add = parser.add_argument
    add("--hosts", type=int, default=10_000, help="the size of the fleet (%(default)s)")
    add("--seconds", type=float, default=10, help="beside each neighbour (%(default)s)")
    args = parser.parse_args()
    if args.hosts < 1000:
        parser.error("a fleet needs at least 1,000 hosts, to have room for the neighbour")
    contents = fleet.generate(args.hosts)
    for host in contents["hosts"][:HOSTS_WITH_CARDS]:
        host["children"] = CARDS

    # Python's default for SIGTERM would leave the servers running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory(prefix="kilonova-benchmark-") as folder,
        RabbitMQ() as broker,
        MariaDB("--innodb-buffer-pool-size=2G") as database,
    ):
        fleet_file = Path(folder, "fleet.json")
        fleet_file.write_text(json.dumps(contents))
        measure(Kilonova(Testbed(broker, database), fleet_file, Path(folder)), args.seconds)


if __name__ == "__main__":
    main()
