"""A cloud of an earlier version is upgraded one service at a time, under steady builds."""

import asyncio
import contextlib
import re
import sys

import pytest
from kilonova.objects.errors import Conflict, InvalidRequest
from kilonova.rpc import open_transport
from kilonova.rpc.levels import RELEASES, SERVICE_VERSION
from kilonova.settings import load_settings
from kilonova.testing import eventually
from kilonova.testing.services import READY

from benchmarks.history import spawn
from tests.release.history import RELEASE, SERVICE_VERSION_1, install
from tests.support.clouds import Tenant, flavor

SERVICES = ("scheduler", "conductor", "agent-a", "agent-b")


class MixedCloud:
    """One process for each of ``SERVICES``, each run by either release's Python."""

    def __init__(self, services, transport_url, database_url):
        self.services, self.running = services, {}
        shared = {"transport_url": transport_url, "report_interval": 0.5}
        self.config = services.config(DEFAULT=shared, database={"connection": database_url})
        self.configs = dict.fromkeys(SERVICES, self.config)
        for name in SERVICES[2:]:
            own = {"host": name, "compute_driver": "fake.FakeDriver", "state_path": name}
            sizes = {"vcpus": 10_000, "memory_mb": 10**8, "disk_gb": 10**6}
            self.configs[name] = services.config(DEFAULT=shared | own, fake=sizes)

    async def finish(self, python, *argv):
        process = spawn(self.services, python, *argv, "--config-file", self.config)
        assert await asyncio.to_thread(process.wait) == 0, process.output()

    async def replace(self, name, python):
        """Stop a service, then start it again. Its work waits on the bus meanwhile."""
        if name in self.running:
            assert await asyncio.to_thread(self.running[name].stop) == 0
        command = "compute" if name.startswith("agent") else name
        self.running[name] = spawn(
            self.services, python, command, "--config-file", self.configs[name]
        )
        await asyncio.to_thread(self.running[name].wait_for, READY)

    def compute_cap(self):
        """Return the version that the conductor sends to agents. It logs each change."""
        said = re.findall(
            r"to send are now: .*compute (\d+\.\d+)", self.running["conductor"].output()
        )
        return said[-1] if said else RELEASES[SERVICE_VERSION].compute


class Load:
    """Builds servers without a pause, and deletes every other one."""

    def __init__(self, tenant):
        self.tenant, self.kept, self.ends, self.stopping = tenant, [], [], False

    async def work(self):
        while not self.stopping:
            keep, drop = await self.tenant.build(flavor(2), count=2)
            self.kept.append(keep)
            self.ends.append(
                (keep.status, drop.status, (await self.tenant.delete(drop.uuid)).status)
            )

    async def some_more(self):
        goal = len(self.ends) + 10
        await eventually(lambda: len(self.ends) >= goal)

    @contextlib.asynccontextmanager
    async def running(self):
        async with asyncio.TaskGroup() as workers:
            for _ in range(3):
                workers.create_task(self.work())
            yield
            self.stopping = True


async def run_task(tenant, server, task):
    """Return the server once the task is done, or the reason why it was refused."""
    try:
        await tenant.conductor.run_task(tenant.context, server.uuid, task)
    except (Conflict, InvalidRequest) as refusal:
        return str(refusal)
    return (await tenant.settle([server.uuid]))[0]


async def run_task_once_allowed(tenant, server, task):
    """Versions are read periodically, so a task is refused for a moment after an upgrade."""

    async def is_done():
        return not isinstance(await run_task(tenant, server, task), str)

    await eventually(is_done)


@pytest.mark.parametrize(
    ("commit", "service_version"),
    [(RELEASE, 2), (SERVICE_VERSION_1, 1)],
    ids=["release", "service-version-1"],
)
async def test_no_build_fails_during_an_upgrade_with_a_rollback(
    services, transport_url, database_url, tmp_path, commit, service_version
):
    old, new = install(commit, tmp_path), sys.executable
    cloud = MixedCloud(services, transport_url, database_url)
    await cloud.finish(old, "db", "sync")
    await asyncio.gather(*(cloud.replace(name, old) for name in SERVICES))

    twin = ("up", "--port", 0, "--transport-url", transport_url)
    refused = await asyncio.to_thread(services.run, *twin)
    # A scheduler of service version 1 cannot be told from Nova's.
    named = "a kilonova scheduler and conductor with" if service_version > 1 else "a nova-scheduler"
    assert named in refused.stderr
    assert "another database" in refused.stderr

    settings = load_settings([cloud.config])
    async with open_transport(settings) as transport:
        load = Load(Tenant(settings, transport, store=None))
        async with load.running():
            await load.some_more()
            built_by_the_old_release = list(load.kept)
            tenant = load.tenant
            [on_a], [on_b] = [await tenant.build(force_hosts=[name]) for name in SERVICES[2:]]
            await cloud.finish(new, "db", "sync")
            for name in ("scheduler", "conductor", "agent-a"):
                await load.some_more()
                await cloud.replace(name, new)
            await run_task_once_allowed(tenant, on_a, "stop")
            assert "agent of its host" in await run_task(tenant, on_b, "stop")

            # The rollback: onto the new schema, beside a new agent, and with a server stopped.
            await cloud.replace("conductor", old)
            await load.some_more()
            assert await tenant.settle([on_a.uuid]) == [on_a]
            await cloud.replace("conductor", new)
            await load.some_more()
            assert (await tenant.settle([on_a.uuid]))[0].state == "stopped"
            await run_task_once_allowed(tenant, on_a, "start")
            assert cloud.compute_cap() == RELEASES[service_version].compute
            await cloud.replace("agent-b", new)
            await eventually(lambda: cloud.compute_cap() == RELEASES[SERVICE_VERSION].compute)
            assert (await run_task(tenant, on_b, "shelve")).host is None
            await load.some_more()

        assert set(load.ends) == {("ACTIVE", "ACTIVE", "DELETED")}
        assert {server.host for server in load.kept} == {"agent-a", "agent-b"}
        old_uuids = [server.uuid for server in built_by_the_old_release]
        assert await load.tenant.settle(old_uuids) == built_by_the_old_release
        assert (await load.tenant.delete(old_uuids[0])).status == "DELETED"
    await cloud.finish(new, "audit")
    assert not any("Traceback" in process.output() for process in services.processes)
