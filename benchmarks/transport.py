"""Compares the RabbitMQ transport's two message paths, on a private broker.

A client and a server share this process, each with a connection of its own, so the CPU time of a
call covers both of its ends and leaves out the broker. The server does no scheduling. The paths
take turns, so that a change in the machine's load reaches both.
"""

import argparse
import asyncio
import contextlib
import gc
import signal
import time
from collections.abc import AsyncIterator
from statistics import median
from typing import NamedTuple

import uvloop
from kilonova.objects import selection_primitive
from kilonova.rpc import Context, Json, RpcClient, RpcServer, open_transport, rpc_method
from kilonova.runtime.garbage import collect_rarely
from kilonova.settings import Settings
from kilonova.testing import RabbitMQ
from oslo_messaging import Target

from .samples import request_spec, selection_fields

PATHS = ("frames", "aio-pika")
CALLS_IN_FLIGHT = (1, 64)
TURN_SECONDS = 1.0


class Turn(NamedTuple):
    """What one path did in one turn."""

    calls_per_second: float
    cpu_microseconds: float  # for each call


class ThreeHostScheduler:
    """Replies to every request with one host and two alternates."""

    target = Target(version="1.0")

    def __init__(self) -> None:
        self.reply = [[selection_primitive(**selection_fields())] * 3]

    @rpc_method
    async def select_destinations(self, context: Context, spec_obj: Json) -> list[list[Json]]:
        return self.reply


@contextlib.asynccontextmanager
async def client_with_server(url: str, path: str) -> AsyncIterator[RpcClient]:
    settings = Settings.model_validate(
        {
            "default": {"transport_url": url},
            "oslo_messaging_rabbit": {"kilonova_message_path": path},
        }
    )
    async with (
        open_transport(settings) as server_bus,
        open_transport(settings) as client_bus,
        RpcServer(server_bus, [ThreeHostScheduler()], topic="scheduler"),
    ):
        yield RpcClient(client_bus, topic="scheduler")


async def take_turn(client: RpcClient, in_flight: int) -> Turn:
    """Keep ``in_flight`` calls going for one turn, and check every reply."""
    args, expected = {"spec_obj": request_spec()}, ThreeHostScheduler().reply
    began, cpu_before = time.perf_counter(), time.process_time()

    async def keep_calling() -> int:
        calls = 0
        while time.perf_counter() < began + TURN_SECONDS:
            if await client.call(Context(), "select_destinations", args, version="1.0") != expected:
                raise SystemExit("No figures: a reply differs from what the server sent.")
            calls += 1
        return calls

    calls = sum(await asyncio.gather(*(keep_calling() for _ in range(in_flight))))
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu_before
    return Turn(calls / seconds, cpu / calls * 1e6)


async def measure(broker: RabbitMQ, rounds: int) -> None:
    urls = {path: broker.create_bus() for path in PATHS}
    async with contextlib.AsyncExitStack() as stack:
        clients = {
            p: await stack.enter_async_context(client_with_server(urls[p], p)) for p in PATHS
        }
        for client in clients.values():
            await take_turn(client, max(CALLS_IN_FLIGHT))  # to warm up
        # The services set the collector up in the same way.
        collect_rarely()
        gc.freeze()
        print("| Calls in flight | Median | `frames` | `aio-pika` | Ratio (least to most) |")
        print("|--:|---|--:|--:|--:|")
        for in_flight in CALLS_IN_FLIGHT:
            turns: dict[str, list[Turn]] = {path: [] for path in PATHS}
            for number in range(rounds):
                for path in reversed(PATHS) if number % 2 else PATHS:
                    turns[path].append(await take_turn(clients[path], in_flight))
            for title, field in (("Calls/s", "calls_per_second"), ("CPU, µs", "cpu_microseconds")):
                frames, plain = ([getattr(turn, field) for turn in turns[p]] for p in PATHS)
                print(f"| {in_flight} | {title} | {_compare(frames, plain)} |")


def _compare(frames: list[float], plain: list[float]) -> str:
    ratios = [ours / theirs for ours, theirs in zip(frames, plain, strict=True)]
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    return f"{median(frames):,.0f} | {median(plain):,.0f} | {median(ratios):.2f} ({spread})"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.transport", description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="turns of each path, at each load")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")

    # Python's default for SIGTERM would leave the broker running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with RabbitMQ() as broker:
        uvloop.run(measure(broker, args.rounds))


if __name__ == "__main__":
    main()
