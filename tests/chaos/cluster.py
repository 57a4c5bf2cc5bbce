"""A cloud of real processes, and the harm that can be done to it."""

import asyncio
import signal
import time
from collections import Counter, defaultdict

from kilonova.objects.errors import Unavailable
from kilonova.testing import RabbitMQCluster, all_ready, eventually

from tests.integration.deployments import Deployment
from tests.support.moving import force_down, host_uuid

CONTROL_PLANE = ("conductor-1", "conductor-2", "scheduler-1", "scheduler-2")
# How often each comes, in a hundred.
FAULTS = {
    "kill": 42,
    "freeze": 38,
    "power cut": 6,
    "broker restart": 4,
    "database restart": 5,
    "database kill": 5,
}
_QUORUM = {"rabbit_quorum_queue": True, "rabbit_transient_quorum_queue": True}
_TIMEOUT = 300


class Cluster:
    def __init__(self, services, broker, database, agents):
        self.broker, self.database = broker, database
        is_clustered = isinstance(broker, RabbitMQCluster)
        self.faults = {"broker node kill": 15} | FAULTS if is_clustered else FAULTS
        self.hosts = [f"host-{n}" for n in range(1, agents + 1)]
        self.deployment = Deployment(
            services,
            broker.create_bus(),
            database.create_database(),
            DEFAULT={
                "rpc_response_timeout": 5,
                "update_resources_interval": 5,
                "allow_resize_to_same_host": True,
                # A host that is taken for dead may run a second copy until it is back. Here only a
                # power cut makes one so, and no second copy is ever excused.
                "service_down_time": 600,
            },
            conductor={"lease_time": 3},
            oslo_messaging_rabbit=_QUORUM if is_clustered else {},
        )
        self.processes = {}
        self.done = Counter()
        self.power_cuts = defaultdict(list)  # by host: from when to when
        self._turns = defaultdict(asyncio.Lock)

    def start(self):
        self.deployment.sync()
        all_ready(*map(self._launch, [*CONTROL_PLANE, *self.hosts]))

    def journal(self, host):
        return self.deployment.services.folder / host / "fake_guests.log"

    def tracebacks(self):
        logs = self.deployment.services.processes
        return [f"{each.log} has a traceback." for each in logs if "Traceback" in each.output()]

    async def suffer(self, fault, chance, workload):
        """Faults overlap, but each target suffers one at a time."""
        if fault in ("kill", "freeze"):
            target = chance.choice([*CONTROL_PLANE, *CONTROL_PLANE, *self.hosts])
        else:
            target = chance.choice(self.hosts) if fault == "power cut" else fault.split()[0]
        seconds = chance.uniform(0.5, 6)  # some outlast a lease, and a call's timeout
        async with self._turns[target]:
            if fault == "kill":
                self.processes[target].kill()
                await self._revive(target)
            elif fault == "freeze":
                self.processes[target].signal(signal.SIGSTOP)
                await asyncio.sleep(seconds)
                self.processes[target].signal(signal.SIGCONT)
            elif fault == "power cut":
                async with self._turns[fault]:  # or two hosts could wait for each other's servers
                    await self._cut_power(target, workload, returns_early=chance.random() < 0.5)
            else:
                server = getattr(self, target)
                if isinstance(server, RabbitMQCluster):
                    server = server.nodes[self.done[fault] % len(server.nodes)]
                await asyncio.to_thread(server.process.kill if "kill" in fault else server.stop)
                await asyncio.sleep(seconds if "node" in fault else 0)
                await asyncio.to_thread(server.start)
        self.done[fault] += 1

    async def _cut_power(self, host, workload, returns_early):
        """Fence a host, evacuate it, and start it again, perhaps while the evacuations go on."""
        cloud = workload.cloud
        self.processes[host].kill()
        began = time.time()
        await patiently(lambda: force_down(cloud, host))
        uuid = await patiently(lambda: host_uuid(cloud, host))
        stranded = [s.uuid for s in await patiently(workload.living) if s.host_uuid == uuid]
        await asyncio.gather(*(workload.ask("evacuate", each) for each in stranded))

        async def evacuated():
            return all(server.status != "REBUILD" for server in await patiently(workload.living))

        if not returns_early:
            await eventually(evacuated, _TIMEOUT)
        await patiently(lambda: force_down(cloud, host, False))
        await self._revive(host)
        self.power_cuts[host].append((began, time.time()))

    async def _revive(self, name):
        process = self._launch(name)
        await eventually(
            lambda: "\nready" in f"\n{process.output()}" or not process.running, _TIMEOUT
        )
        assert process.running, process.output()

    def _launch(self, name):
        if name in self.hosts:
            pool = {"disk_pool": "pool"} if name in self.hosts[:2] else {}
            sizes = {"vcpus": 10, "disk_gb": 600, "vgpus": 8, "build_seconds": 0.05}
            sizes |= {"pcpus": 12, "numa_cells": 2}
            # Each life has another number of GPUs, so a restart brings a reshape.
            gpus = len(self.deployment.services.processes) % 3
            process = self.deployment.agent(name, wait=False, gpus=gpus, **sizes, **pool)
        else:
            process = self.deployment.start(name.partition("-")[0], wait=False)
        self.processes[name] = process
        return process


async def patiently(work):
    """The test's own use of the database has to outlast an outage too."""
    deadline = time.monotonic() + _TIMEOUT
    while True:
        try:
            return await work()
        except Unavailable:
            if time.monotonic() > deadline:
                raise
