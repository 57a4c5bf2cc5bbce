"""One seed: a storm of faults over a busy cloud, then a calm in which all has to come right."""

import asyncio
import contextlib
import itertools
import logging
import random
import tempfile
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa
from kilonova.compute.agent import serve_agent
from kilonova.compute.driver_calls import DriverStuck
from kilonova.conductor.service import serve_conductor
from kilonova.objects.errors import HostTaken
from kilonova.rpc.levels import Levels
from kilonova.scheduler.service import serve_scheduler
from kilonova.store import migrations, schema

from tests.support.clouds import Tenant, new_uuid, settings_for
from tests.support.moving import force_down, host_uuid

from . import verdict
from .hosts import Clone, Host, PlannedFailure
from .virtual import VirtualLoop, seeded
from .workload import PINNED, Workload
from .world import Process, Weather, World

STORM = 150  # seconds, like the rest
LEASE, DEADLINE, DOWN_TIME, GUEST_CHECK = 8, 90, 30, 30
LONGEST_OPERATION = 5 * DEADLINE  # a move that is undone has five deadlines in a row
SECTIONS = {
    "conductor": {"lease_time": LEASE, "build_timeout": DEADLINE},
    "fake": {"vcpus": 2, "pcpus": 4, "numa_cells": 2, "disk_gb": 150, "vgpus": 4},
    "default": {
        "host": "control",
        "rpc_response_timeout": 10,
        "service_down_time": DOWN_TIME,
        "update_resources_interval": GUEST_CHECK,
        "allow_resize_to_same_host": True,
    },
}


@dataclass(frozen=True)
class Outcome:
    seed: int
    problems: list
    history: str  # a digest of every message, crash and guest, each with its time
    accepted: dict
    over_quota: int
    faults: dict
    moves: dict


def simulate(seed, trace=None):
    async def run(folder):
        world = World(seed, settings_for(Path(folder), **SECTIONS))
        world.trace = trace
        return await Simulation(world, seed).run()

    with (
        tempfile.TemporaryDirectory(prefix="kilonova-simulation-") as folder,
        seeded(seed),
        asyncio.Runner(loop_factory=VirtualLoop) as runner,
    ):
        return runner.run(run(folder))


class Simulation(logging.Handler):
    def __init__(self, world, seed):
        super().__init__(logging.WARNING)
        self.world, self.seed, self.chance = world, seed, world.chance
        self.problems, self.processes = [], {}
        pools = {"a": "pool", "b": "pool", "c": "pool", "d": None, "e": None}
        self.hosts = {
            name: Host(world, name, self._check_start, disk_pool=pool)
            for name, pool in pools.items()
        }
        self.users = Process(world, "users", mortal=False)
        self.cloud = Tenant(world.settings, self.users.transport, world.store())
        self.workload = Workload(self.cloud, self.chance, list(self.hosts), most_servers=14)

    def emit(self, record):
        """A service logs a traceback only for what it did not expect."""
        text = self.format(record)
        if self.world.trace:
            self.world.trace(f"{self.world.loop.time():9.3f} {record.levelname} {text}")
        if record.exc_info and record.name != "asyncio":
            self.problems.append(text)

    async def run(self):
        world = self.world
        await migrations.upgrade(world.database)
        logging.getLogger().addHandler(self)
        names = ["conductor-1", "conductor-2", "scheduler-1", "scheduler-2", *self.hosts]
        try:
            async with _running(*map(self._supervise, names), self._audit_for_ever()):
                await asyncio.sleep(5)
                self.by_uuid = {await host_uuid(self.cloud, n): h for n, h in self.hosts.items()}
                await self.workload.set_quotas()
                await self._storm()
                if not self.problems:  # so that a trace ends where the fault showed
                    await self._calm()
                history = world.history.hexdigest()
            moves = await verdict.move_results(self.cloud)
        finally:
            for process in self.processes.values():
                process.kill()
            await asyncio.sleep(1)
            logging.getLogger().removeHandler(self)
            await world.database.close()
        problems = list(dict.fromkeys(self.problems))
        accepted, over_quota = dict(self.workload.accepted), self.workload.over_quota
        return Outcome(
            self.seed, problems, history, accepted, over_quota, dict(world.faults), moves
        )

    async def _storm(self):
        self.world.weather = Weather.drawn(random.Random(f"weather {self.seed}"))
        self.world.note(self.world.weather)
        users = [self._now_and_then(5, self.workload.act) for _ in range(4)]
        async with _running(
            *users,
            self._now_and_then(40, self._crash),
            self._now_and_then(30, self._reshape),
            self._now_and_then(60, self._lose_a_host),
            self._now_and_then(70, self._start_a_second_agent),
        ):
            while self.world.loop.time() < STORM:
                await asyncio.sleep(1)
                if self.problems:
                    break
        self.world.weather = Weather()
        for name, host in self.hosts.items():
            host.powered = True
            await force_down(self.cloud, name, False)

    async def _calm(self):
        await asyncio.sleep(20)  # until the last of the delayed requests has come
        await self._settle(lambda server: "confirm" if server.step == "wait" else None)
        await self._compare_guests()
        self.problems += await verdict.unended_requests(self.workload)
        if not self.world.faults["repeat"]:
            self.problems += await verdict.untrue_refusals(self.workload)
        self._check_none_is_from_before_its_shelve()
        if self.problems:
            return
        await self._settle(lambda server: None if server.step else "delete")
        await self._compare_guests(verdict.leaked_pinnings)
        self.problems += await verdict.leaked_claims(self.cloud)
        self.problems += await verdict.audit_faults(self.cloud)

    async def _settle(self, request_for):
        deadline = self.world.loop.time() + LONGEST_OPERATION
        while busy := [s for s in await self.workload.living() if s.step or request_for(s)]:
            if self.world.loop.time() > deadline:
                self.problems += [f"The server {s.uuid} is stuck at {s.step}." for s in busy]
                return
            for server in filter(request_for, busy):
                await self.workload.ask(request_for(server), server.uuid)
            await asyncio.sleep(2)

    async def _compare_guests(self, also=None):
        """A host that was away has until its next check to remove what is no longer its own."""
        await self._wait_for_agents()
        for _ in range(2 * GUEST_CHECK):
            kept = {name: host.guests for name, host in self.hosts.items()}
            running = {name: host.running for name, host in self.hosts.items()}
            misplaced = await verdict.misplaced_guests(self.cloud, kept, running)
            if not (misplaced := misplaced or (also and await also(self.cloud))):
                return
            await asyncio.sleep(1)
        self.problems += misplaced

    async def _wait_for_agents(self):
        """A hung call is cancelled at the deadline, and a host that was taken is won back."""
        for _ in range(2 * DEADLINE):
            if not (late := [n for n, h in self.hosts.items() if h.hung_calls or not h.is_ready]):
                return
            await asyncio.sleep(1)
        self.problems += [f"The agent of {name} is hung, or not ready." for name in late]

    async def _audit_for_ever(self):
        while True:
            await asyncio.sleep(3)
            for fault in await verdict.audit_faults(self.cloud):
                self._find(fault)

    def _find(self, problem):
        self.world.note(problem)
        self.problems.append(problem)

    def _check_start(self, host, uuid):
        self._check_runs_once(uuid)
        size, cpus = host.told[uuid].spec.flavor, host.cpus[uuid]
        if len(cpus) != (size.vcpus if size.extra_specs == PINNED else 0):
            self._find(f"The guest {uuid} on {host.name} is pinned to {len(cpus)} CPUs.")
        for other in sorted(host.running - {uuid}):
            if cpus & host.cpus[other]:
                self._find(f"The guests {uuid} and {other} on {host.name} share a pinned CPU.")

    def _check_none_is_from_before_its_shelve(self):
        for host, other in itertools.product(self.hosts.values(), repeat=2):
            for uuid, made_at in host.made_at.items():
                if made_at < other.shelved_at.get(uuid, 0):
                    self._find(f"{host.name} has a copy of {uuid} from before it was shelved.")

    async def _check_old_copies(self, host, booted_at):
        """A host that is ready runs no copy whose evacuation began before its agent did."""
        moves = schema.migrations.c
        query = sa.select(moves.server_uuid, moves.source, moves.created_at).where(
            moves.kind == "evacuation", moves.fault.is_(None), moves.created_at < booted_at
        )
        epoch = self.world.clock() - self.world.loop.time()
        running = {uuid: epoch + host.started_at[uuid] for uuid in host.running}
        for uuid, source, began in await self.cloud.rows(query):
            if source.host == host.name and running.get(uuid, began) < began:
                self._find(f"{host.name} is ready, and runs its old copy of {uuid}.")

    def _check_runs_once(self, uuid):
        """A host that is taken for dead cannot be told to stop, so only that excuses a copy."""
        hosts = [host for host in self.hosts.values() if uuid in host.running]
        trusted = [h.name for h in hosts if h.last_down < h.started_at[uuid] - DOWN_TIME]
        if len(trusted) > 1:
            self._find(f"The server {uuid} runs on {' and '.join(trusted)}.")

    async def _supervise(self, name):
        while True:
            while name in self.hosts and not self.hosts[name].powered:
                self.hosts[name].last_down = self.world.loop.time()
                await asyncio.sleep(1)
            process = self.processes[name] = Process(self.world, name)
            await asyncio.wait([life := process.start(self._serve(process))])
            if process.alive:
                # An agent stops if its host is another's, or it cannot get rid of a stale copy.
                if not isinstance(life.exception(), HostTaken | PlannedFailure | DriverStuck):
                    self.problems.append(f"{name} ended by itself: {life.exception()!r}")
                process.kill()
            await asyncio.sleep(self.chance.choice([0.1, 1, 1, 5, 5, 1.5 * DOWN_TIME]))

    async def _serve(self, process):
        settings, bus, store = self.world.settings, process.transport, process.store
        if host := self.hosts.get(process.name):
            return await self._serve_host(process, host)
        if process.name.startswith("scheduler"):
            service = serve_scheduler(settings, bus, store, self.chance.getrandbits(32))
        else:
            store.liveness.silent = self._noting_the_dead(store.liveness.silent)
            service = serve_conductor(settings, bus, store, Levels(settings))
        async with service:
            return await asyncio.Event().wait()

    async def _serve_host(self, process, host):
        settings, began = self.world.settings, self.world.clock()
        agent = settings, process.transport, Levels(settings), host, host.identity, host.name
        try:
            async with serve_agent(*agent, holder=host.holder):
                host.is_ready = True
                await asyncio.shield(self.users.start(self._check_old_copies(host, began)))
                await asyncio.Event().wait()
        finally:
            host.is_ready = False

    def _noting_the_dead(self, silent):
        async def noted():
            for uuid in (found := await silent()):
                self.by_uuid[uuid].last_down = self.world.loop.time()
            return found

        return noted

    async def _now_and_then(self, longest_pause, action):
        while True:
            await asyncio.sleep(self.chance.random() * longest_pause)
            await action()

    async def _crash(self):
        self.world.faults["crash"] += 1
        self.chance.choice(list(self.processes.values())).kill()

    async def _reshape(self):
        host = self.chance.choice(list(self.hosts.values()))
        joins_the_pool = host.name == "d" and self.chance.random() < 0.5
        host.refit(
            **{"disk_pool": "pool"} if joins_the_pool else {"gpus": self.chance.randrange(3)}
        )

    async def _lose_a_host(self):
        uuid, host = self.chance.choice(list(self.by_uuid.items()))
        self.world.faults["lost_host"] += 1
        host.powered, host.last_down, host.holder = False, self.world.loop.time(), new_uuid()
        self.processes[host.name].kill()
        if self.chance.random() < 0.7:
            await force_down(self.cloud, host.name)
        else:
            await asyncio.sleep(1.3 * DOWN_TIME)
        stranded = [s.uuid for s in await self.workload.living() if s.host_uuid == uuid]
        chosen = [each for each in stranded if self.chance.random() < 0.8]
        await asyncio.gather(*(self.workload.ask("evacuate", each) for each in chosen))
        await asyncio.sleep(self.chance.choice([0, 25]) * self.chance.random())
        host.powered, host.last_down = True, self.world.loop.time()
        living = await self.workload.living()
        is_evacuating = any(s.status == "REBUILD" and s.host_uuid == uuid for s in living)
        self.world.faults["returning_host"] += is_evacuating
        await asyncio.sleep(self.chance.choice([0, 5]))  # it may start while it is forced down
        await force_down(self.cloud, host.name, False)
        host.last_down = self.world.loop.time()

    async def _start_a_second_agent(self):
        host, began = self.chance.choice(list(self.hosts.values())), self.world.loop.time()
        self.world.faults["second_agent"] += 1
        process = Process(self.world, f"a clone of {host.name}")

        def admitted():
            if host.last_down < began - DOWN_TIME:
                self._find(f"A second agent was given {host.name}, which is up.")
            process.kill()

        try:
            life = process.start(self._serve_host(process, Clone(host, admitted)))
            await asyncio.wait([life], timeout=self.chance.random() * 20)
        finally:
            process.kill()


@contextlib.asynccontextmanager
async def _running(*work):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(each) for each in work]
        yield
        for task in tasks:
            task.cancel()
