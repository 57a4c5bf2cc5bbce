"""Sending builds to a Compute API, and watching its database until the servers are ACTIVE."""

import asyncio
import contextlib
import http.client
import json
import statistics
import threading
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from urllib.parse import urlsplit

import sqlalchemy as sa
from kilonova.testing import Process
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from . import meters
from .replies import WrongRun

CALLS_IN_FLIGHT = 32
TIMEOUT = 300


@dataclass(frozen=True)
class Target:
    """A running cloud: how to ask it for a server, where it stores them, and its processes."""

    servers_url: str
    headers: Mapping[str, str]
    server: Mapping[str, object]  # the fields of a request, but for the name
    database_url: str
    count_active: str  # SQL
    processes: Mapping[str, Sequence[Process]]  # by the part of the cloud that they are

    def cpu_seconds(self) -> dict[str, float]:
        return {part: meters.cpu_seconds(each) for part, each in self.processes.items()}


@dataclass(frozen=True)
class Burst:
    """Builds that were sent together: their rate, and the CPU that each took of every part."""

    per_second: float
    cpu_ms: Mapping[str, float]


async def burst(target: Target, count: int) -> Burst:
    """Send a request for each of many servers, and wait until the last is ACTIVE."""
    async with _watching(target) as database:
        wanted = await _count_active(target, database) + count
        before, began = target.cpu_seconds(), time.perf_counter()
        await asyncio.to_thread(_send, target, count)
        await _until_active(target, database, wanted, poll=0.05)
        elapsed, after = time.perf_counter() - began, target.cpu_seconds()
    return Burst(count / elapsed, {p: (after[p] - before[p]) / count * 1000 for p in after})


async def median_ms_to_active(target: Target, count: int) -> float:
    """Build servers one after another, and return the median time from request to ACTIVE."""
    taken = []
    async with _watching(target) as database:
        built = await _count_active(target, database)
        for number in range(1, count + 1):
            began = time.perf_counter()
            await asyncio.to_thread(_send, target, 1)
            await _until_active(target, database, built + number, poll=0.002)
            taken.append(time.perf_counter() - began)
    return statistics.median(taken) * 1000


def _send(target: Target, count: int) -> None:
    """Use http.client, as httpx takes about as much CPU for a request as kilonova for a build."""
    url, own = urlsplit(target.servers_url), threading.local()
    headers = {"Content-Type": "application/json", **target.headers}

    def connect() -> None:
        own.connection = http.client.HTTPConnection(url.netloc, timeout=TIMEOUT)
        connections.callback(own.connection.close)

    def post(number: int) -> None:
        body = json.dumps({"server": {"name": f"server-{number}", **target.server}})
        own.connection.request("POST", url.path, body.encode(), headers)
        reply = own.connection.getresponse()
        text = reply.read()
        if reply.status != http.client.ACCEPTED:
            raise WrongRun(f"a build was answered with {reply.status}: {text.decode()}")

    with (
        contextlib.ExitStack() as connections,
        ThreadPoolExecutor(CALLS_IN_FLIGHT, initializer=connect) as callers,
    ):
        list(callers.map(post, range(count)))


@contextlib.asynccontextmanager
async def _watching(target: Target) -> AsyncIterator[AsyncConnection]:
    """Connect to the cloud's database. Polling its API instead would slow it down."""
    url = sa.make_url(target.database_url).set(drivername="mysql+asyncmy")
    engine = create_async_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    async with engine.connect() as connection:
        yield connection


async def _count_active(target: Target, database: AsyncConnection) -> int:
    return int((await database.exec_driver_sql(target.count_active)).scalar_one())


async def _until_active(
    target: Target, database: AsyncConnection, wanted: int, poll: float
) -> None:
    began = time.perf_counter()
    while (active := await _count_active(target, database)) != wanted:
        if (waited := time.perf_counter() - began) > TIMEOUT:
            raise WrongRun(f"{active} servers are ACTIVE after {TIMEOUT} s, and not {wanted}")
        await asyncio.sleep(max(poll, waited / 100))
