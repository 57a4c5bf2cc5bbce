"""Load and faults together, then a calm, then the verdict."""

import asyncio
import contextlib
import random
import time

from kilonova.objects.errors import Unavailable

from tests.simulation import verdict
from tests.simulation.workload import Workload

from . import journals
from .cluster import patiently

USERS = 10
FAULTS_AT_ONCE = 3
_CALM_SECONDS = 120


def plan(count, chance, weights):
    """Every kind once, as far as the count allows, and the rest by chance."""
    kinds, more = [*weights], max(0, count - len(weights))
    faults = [*kinds[:count], *chance.choices(kinds, weights.values(), k=more)]
    chance.shuffle(faults)
    return faults


async def run_chaos(cluster, operations, faults, seed):
    """Return the figures, among which "problems" has to be empty."""
    async with cluster.deployment.tenant() as cloud:
        return await _Run(cluster, cloud, random.Random(seed)).run(operations, faults)


class _Run:
    def __init__(self, cluster, cloud, chance):
        self.cluster, self.cloud, self.chance = cluster, cloud, chance
        self.workload = Workload(cloud, chance, cluster.hosts, 16 * len(cluster.hosts))
        self.problems, self.audits = [], 0

    async def run(self, operations, faults):
        workload, began = self.workload, time.monotonic()
        await workload.set_quotas()
        async with asyncio.TaskGroup() as group:
            load = [group.create_task(self._use()) for _ in range(USERS)]
            load.append(group.create_task(self._audit_for_ever()))
            await self._harm(operations, plan(faults, self.chance, self.cluster.faults))
            await self._reach(operations)
            for task in load:
                task.cancel()
        seconds, accepted = time.monotonic() - began, dict(workload.accepted)

        await self._settle(lambda server: "confirm" if server.step == "wait" else None)
        calm = time.monotonic() - began - seconds
        self.problems += await verdict.unended_requests(workload)
        await self._settle(
            lambda server: None if server.step else "delete", verdict.leaked_pinnings
        )
        self.problems += await verdict.leaked_claims(self.cloud)
        self.problems += await verdict.audit_faults(self.cloud)
        self.problems += journals.ran_twice(self._entries(), self.cluster.power_cuts)
        self.problems += self.cluster.tracebacks()
        return {
            "seconds": round(seconds),
            "seconds to settle": round(calm, 1),
            "operations": sum(accepted.values()),
            "accepted": accepted,
            "refused": len(workload.refused),
            "over quota": workload.over_quota,
            "unanswered": workload.unanswered,
            "faults": dict(self.cluster.done),
            "moves": await verdict.move_results(self.cloud),
            "audits": self.audits,
            "problems": list(dict.fromkeys(self.problems)),
        }

    async def _use(self):
        while True:
            with contextlib.suppress(Unavailable):
                await self.workload.act()
            await asyncio.sleep(self.chance.random() * 0.2)

    async def _audit_for_ever(self):
        while True:
            self.problems += await patiently(lambda: verdict.audit_faults(self.cloud))
            self.audits += 1
            await asyncio.sleep(2)

    async def _harm(self, operations, faults):
        """Spread the faults evenly over the operations."""
        room = asyncio.Semaphore(FAULTS_AT_ONCE)
        async with asyncio.TaskGroup() as group:
            for number, fault in enumerate(faults, 1):
                await self._reach(operations * number / (len(faults) + 1))
                await room.acquire()
                harm = group.create_task(self.cluster.suffer(fault, self.chance, self.workload))
                harm.add_done_callback(lambda _: room.release())

    async def _reach(self, count):
        accepted, deadline = self.workload.accepted, time.monotonic() + 2 * _CALM_SECONDS
        while accepted.total() < count:
            assert time.monotonic() < deadline, f"The cloud stalled at {accepted.total()} requests."
            await asyncio.sleep(0.05)

    async def _settle(self, request_for, also=None):
        """Wait until no step is open, and each host has exactly the guests that it should."""
        deadline = time.monotonic() + _CALM_SECONDS
        while True:
            busy = [s for s in await self.workload.living() if s.step or request_for(s)]
            left = [f"The server {server.uuid} is stuck at {server.step}." for server in busy]
            left = left or await self._misplaced() or (await also(self.cloud) if also else [])
            if not left or time.monotonic() > deadline:
                self.problems += left
                return
            due = filter(request_for, busy)
            await asyncio.gather(*(self.workload.ask(request_for(s), s.uuid) for s in due))
            await asyncio.sleep(0.2)

    async def _misplaced(self):
        entries = self._entries().items()
        kept = {host: journals.guests(each, "running", "stopped") for host, each in entries}
        running = {host: journals.guests(each, "running") for host, each in entries}
        return await verdict.misplaced_guests(self.cloud, kept, running)

    def _entries(self):
        return {host: journals.read(self.cluster.journal(host)) for host in self.cluster.hosts}
