import asyncio

import pytest
from kilonova.rpc import MemoryTransport, RpcClient, RpcServer

from .endpoints import Desk


@pytest.fixture
async def bus():
    async with MemoryTransport() as transport:
        yield transport


@pytest.fixture
async def desk(bus):
    endpoint = Desk()
    async with RpcServer(bus, [endpoint], topic="desk", server="one", fanout=True):
        yield endpoint
        endpoint.release.set()


@pytest.fixture
def client(bus):
    return RpcClient(bus, topic="desk")


@pytest.fixture
async def elapse(monkeypatch):
    """Moves the loop's clock forward, a second at a time, running whatever falls due."""
    loop = asyncio.get_running_loop()
    now = loop.time()
    monkeypatch.setattr(loop, "time", lambda: now)

    async def elapse(seconds):
        nonlocal now
        for step in [0] + [1] * seconds:
            now += step
            for _ in range(20):
                await asyncio.sleep(0)

    return elapse
