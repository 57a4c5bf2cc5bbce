"""What the simulated services live in: a bus that misbehaves, a database, and sudden death."""

import asyncio
import contextlib
import contextvars
import hashlib
import random
from collections import Counter
from dataclasses import dataclass
from unittest import mock

import sqlalchemy as sa
from kilonova.objects.errors import Unavailable
from kilonova.rpc.transport.base import Transport
from kilonova.rpc.transport.memory import MemoryTransport
from kilonova.store import Store
from kilonova.store.engine.database import Access, Database

OWNER = contextvars.ContextVar("owner", default=None)
_EPOCH = 1_800_000_000


@dataclass(frozen=True)
class Weather:
    """Chances, for each message, commit or call to a driver."""

    drop: float = 0
    repeat: float = 0
    delay: float = 0
    crash: float = 0
    lost_commit: float = 0
    cut_commit: float = 0
    driver_failure: float = 0
    hung_driver: float = 0

    @classmethod
    def drawn(cls, chance):
        """Leaving some faults out of each run lets the others reach deeper."""
        worst = 0.08, 0.15, 0.15, 0.01, 0.1, 0.04, 0.15, 0.02
        return cls(*(chance.choice([0, most / 4, most]) for most in worst))


class World:
    def __init__(self, seed, settings):
        self.settings = settings
        self.chance = random.Random(seed)
        self.weather = Weather()
        self.faults = Counter()
        self.history = hashlib.sha256()
        self.trace = None  # a function that is given each line of the history
        self.loop = asyncio.get_running_loop()
        self.loop.set_task_factory(_owned_task)
        self.bus = _Bus(self)
        self.database = Database(settings)
        sa.event.listen(self.database._engine.sync_engine, "connect", _skip_fsync)

    def clock(self):
        return _EPOCH + self.loop.time()

    def note(self, text):
        line = f"{self.loop.time():9.3f} {text}"
        self.history.update(line.encode())
        if self.trace:
            self.trace(line)

    def strikes(self, fault):
        struck = self.chance.random() < getattr(self.weather, fault)
        self.faults[fault] += struck
        return struck

    def lag(self):
        """Usually an instant. A delay may outlast a lease, and a call's timeout."""
        if self.strikes("delay"):
            return self.chance.choice([0.3, 2, 15]) * self.chance.random()
        return self.chance.uniform(0.001, 0.01)

    def store(self, database=None):
        with mock.patch("kilonova.store.store.Database", lambda _: database or self.database):
            return Store(self.settings, self.clock)


class _Bus(MemoryTransport):
    """Each copy of a message has a lag of its own, which also reorders them."""

    def __init__(self, world):
        super().__init__()
        self._world = world

    def route(self, address, body, expires):
        world = self._world
        copies = 0 if world.strikes("drop") else 1 + world.strikes("repeat")
        world.note(f"{copies} to {address.name}: {body.decode()}")
        for _ in range(copies):
            world.loop.call_later(world.lag(), super().route, address, body, expires)


class Process:
    """One life of a service. It may die at any message or commit, and then does nothing more."""

    def __init__(self, world, name, mortal=True):
        self.world, self.name, self.mortal = world, name, mortal
        self.alive = True
        self.tasks = {}
        self.context = contextvars.copy_context()
        self.context.run(OWNER.set, self)
        self.transport = _Port(self)
        self.store = world.store(_Connection(self))

    def start(self, work):
        return self.context.copy().run(asyncio.create_task, work)

    def kill(self):
        if self.alive:
            self.world.note(f"{self.name} dies")
        self.alive = False
        for task in list(self.tasks):
            task.cancel()
        if self.tasks:  # whatever they would do on their way out is cut short too
            self.world.loop.call_later(0.001, self.kill)

    def may_die(self):
        if self.alive and self.mortal and self.world.strikes("crash"):
            self.kill()
        if not self.alive:
            raise asyncio.CancelledError


class _Port(Transport):
    def __init__(self, process):
        super().__init__()
        self._process = process

    async def consume(self, address, offer, *, transient=False):
        process = self._process

        def while_alive(body, delivery):
            return process.alive and process.context.copy().run(offer, body, delivery)

        return await process.world.bus.consume(address, while_alive)

    async def publish(self, address, body, expires=None):
        self._process.may_die()
        await self._process.world.bus.publish(address, body, expires)


class _Cut(Exception):
    pass


class _Connection:
    """A process's way to the database: answers come late, and a commit's may be lost."""

    def __init__(self, process):
        self._process, self._world = process, process.world
        self.address = self._world.database.address

    read, snapshot, write = Database.read, Database.snapshot, Database.write

    async def run(self, access, work, _limit=None):
        if access is not Access.WRITE:
            return await self._run(access, work)
        if self._world.strikes("lost_commit"):  # the store then runs the work again
            await self._run(access, work)
        if self._world.strikes("cut_commit"):
            await self._cut(work)
        result = await self._run(access, work)
        self._process.may_die()
        return result

    async def _cut(self, work):
        """Cut the connection before a commit or after it. The database may then stay away."""

        async def rolled_back(statements):
            await work(statements)
            await statements.send()
            raise _Cut

        is_stored, stays_away = self._world.chance.choice([(0, 0), (0, 1), (1, 1)])
        with contextlib.suppress(_Cut):
            await self._run(Access.WRITE, work if is_stored else rolled_back)
        if stays_away:
            raise Unavailable("The database cannot be used at the moment.")

    async def _run(self, access, work):
        if not self._process.alive:
            raise asyncio.CancelledError
        # The server is no part of the process, and does not die with it.
        running = self._world.database.run(access, work)
        result = await asyncio.shield(contextvars.Context().run(asyncio.create_task, running))
        slow = self._world.chance.random() < 0.1
        await asyncio.sleep(self._world.lag() if slow else 0.002)
        return result


def _owned_task(loop, work, **options):
    task = asyncio.Task(work, loop=loop, **options)
    if process := OWNER.get():
        process.tasks[task] = None
        task.add_done_callback(process.tasks.pop)
    return task


def _skip_fsync(connection, _record):
    with contextlib.closing(connection.cursor()) as cursor:
        cursor.execute("PRAGMA synchronous = OFF")
