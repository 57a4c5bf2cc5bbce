"""Small clouds for tests: real services in this process, on a fleet written in a few lines."""

import asyncio
import contextlib
import functools
import tempfile
import uuid
from collections import Counter
from pathlib import Path

import sqlalchemy as sa
from kilonova.fleet import read_fleet
from kilonova.objects import Flavor, InstanceGroup, RequestSpec
from kilonova.rpc import Context
from kilonova.rpc.conductor import ConductorAPI
from kilonova.rpc.scheduler import SchedulerAPI
from kilonova.runtime.cloud import run_cloud
from kilonova.settings import Settings
from kilonova.store import open_store, schema
from kilonova.store.engine.dialects import DatabaseAddress
from kilonova.testing.deployment import write_fleet

CONTROL_PLANE = ("conductor", "scheduler", "compute")


def new_uuid():
    return str(uuid.uuid4())


def host(name, vcpus=8, memory_mb=8192, disk_gb=100, **more):
    """A fleet file's host. A bare number is exactly that much: no ratio, nothing reserved."""
    sizes = {"VCPU": vcpus, "MEMORY_MB": memory_mb, "DISK_GB": disk_gb}
    exact = {"reserved": 0, "allocation_ratio": 1.0}
    inventories = {k: v if isinstance(v, dict) else {"total": v, **exact} for k, v in sizes.items()}
    return {"name": name, "inventories": inventories | more.pop("inventories", {}), **more}


def flavor(vcpus=1, memory_mb=512, root_gb=1, specs=None, **more):
    sizes = {"vcpus": vcpus, "memory_mb": memory_mb, "root_gb": root_gb}
    return Flavor(name="test", extra_specs=specs or {}, **sizes, **more)


def group(policy, **more):
    return InstanceGroup(uuid=new_uuid(), policy=policy, **more)


def spec(size=None, **fields):
    built = RequestSpec.for_build(
        instance_uuid=new_uuid(), flavor=size or flavor(), project_id="project", user_id="user"
    )
    for name, value in fields.items():
        setattr(built, name, value)
    return built


def settings_for(folder, **sections):
    return Settings(**sections | {"default": {"state_path": folder, **sections.get("default", {})}})


class Tenant:
    """What a test does to a cloud, wherever its services run."""

    def __init__(self, settings, transport, store):
        self.settings, self.transport, self.store = settings, transport, store
        self.scheduler = SchedulerAPI(transport, settings)
        self.conductor = ConductorAPI(transport, settings)
        self.context = Context(project_id="project", user_id="user")

    async def select(self, request=None, count=1, uuids=None):
        """Call the scheduler. Return each instance's hosts: the claimed one, then alternates."""
        uuids = uuids or [new_uuid() for _ in range(count)]
        reply = await self.scheduler.select_destinations(self.context, request or spec(), uuids)
        return [[selection.service_host for selection in choices] for choices in reply]

    async def place(self, size=None, **fields):
        """Claim for one instance, and return its host."""
        return (await self.select(spec(size, **fields)))[0][0]

    async def start_build(self, size=None, count=1, **options):
        names = [f"server-{n}" for n in range(count)]
        return await self.conductor.build_servers(self.context, names, size or flavor(), **options)

    async def settle(self, uuids):
        return await self.conductor.wait_for_servers(self.context, uuids)

    async def build(self, size=None, count=1, **options):
        return await self.settle(await self.start_build(size, count, **options))

    async def delete(self, server_uuid):
        await self.conductor.delete_server(self.context, server_uuid)
        return (await self.settle([server_uuid]))[0]

    async def rows(self, query):
        return (await self.store.database.read(lambda c: c.execute(query))).all()

    async def used(self, resource_class="VCPU"):
        """Sum the claims by provider name, and check that the usage totals say the same."""
        allocations, providers, usages = schema.allocations, schema.providers, schema.usages
        claims = (
            sa.select(providers.c.name, allocations.c.amount)
            .join(allocations, allocations.c.provider_uuid == providers.c.uuid)
            .where(allocations.c.resource_class == resource_class)
        )
        totals = sa.select(providers.c.name, usages.c.used).join(
            usages, usages.c.provider_uuid == providers.c.uuid
        )

        async def read(connection):
            return list(await connection.execute(claims)), list(await connection.execute(totals))

        claimed, recorded = await self.store.database.snapshot(read)
        sums = Counter()
        for name, amount in claimed:
            sums[name] += amount
        assert {n: used[resource_class] for n, used in recorded if resource_class in used} == sums
        return dict(sums)


@functools.cache
def empty_store():
    """Return a migrated SQLite file. To migrate it takes longer than most tests do."""

    async def migrate(folder):
        async with open_store(settings_for(folder), migrate=True) as store:
            return store.database.address.file

    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(migrate(Path(folder))).read_bytes()


@contextlib.asynccontextmanager
async def cloud_of(folder, *hosts, only=CONTROL_PLANE, fleet=None, **sections):
    """``fleet`` holds more top-level keys of the fleet file; ``sections`` are settings."""
    settings = settings_for(folder, **sections)
    described = read_fleet(write_fleet(folder, hosts, **fleet or {}), settings)
    if (file := DatabaseAddress.from_settings(settings).file) and not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(await asyncio.to_thread(empty_store))
    async with run_cloud(settings, described, only=only, seed=1) as running:
        tenant = Tenant(running.settings, running.transport, running.store)
        tenant.drivers = running.drivers
        yield tenant
