"""Each kind of write reports its true outcome, though the connection is cut at its commit."""

import pytest
import sqlalchemy as sa
from kilonova.objects.errors import Unavailable
from kilonova.store import schema
from kilonova.store.audit import audit
from kilonova.store.engine import database
from kilonova.store.inventory.hosts import SetDisabled

from tests.support.api import at
from tests.support.clouds import host, new_uuid
from tests.support.moving import move, rest

NODE, PROVIDER, CONSUMER, IMAGE, MACHINE = (new_uuid() for _ in range(5))
VERSIONS = at("compute 2.88, placement 1.39") | {"X-OpenStack-Ironic-API-Version": "1.46"}


class Cutter:
    """Cuts each write twice: just before its commit, and on the next try just after it."""

    def __init__(self, store):
        self.stored = 0
        self._lets_commit = False
        engine = store.database._engine.sync_engine
        sa.event.listen(engine, "before_cursor_execute", self._before)
        sa.event.listen(engine, "after_cursor_execute", self._after)

    def _before(self, connection, cursor, statement, *_):
        if statement.startswith("INSERT INTO feed"):
            connection.info["has_written"] = True
        elif statement == "COMMIT" and connection.info.get("has_written"):
            self._lets_commit = not self._lets_commit
            if self._lets_commit:
                raise ConnectionResetError

    def _after(self, connection, cursor, statement, *_):
        if statement == "COMMIT" and connection.info.get("has_written"):
            self.stored += 1
            raise ConnectionResetError


@pytest.fixture(autouse=True)
def no_pause_between_tries(monkeypatch):
    monkeypatch.setattr(database, "_RETRY_SECONDS", 0)


@pytest.fixture
async def send(serve):
    api = await serve(host("a", uuid=NODE), only=[])
    cutter = Cutter(api.cloud.store)

    async def send(status, method, path, body=None):
        before = cutter.stored
        reply = await api.admin.request(method, path, json=body, headers=VERSIONS)
        assert reply.status_code == status, reply.text
        assert method == "GET" or cutter.stored == before + 1
        return reply.json() if reply.content else None

    return send


async def test_providers_and_their_parts(send):
    path = f"/placement/resource_providers/{PROVIDER}"
    await send(201, "PUT", "/placement/traits/CUSTOM_GOLD")
    await send(201, "POST", "/placement/resource_classes", {"name": "CUSTOM_FPGA"})
    await send(200, "POST", "/placement/resource_providers", {"name": "p", "uuid": PROVIDER})
    await send(200, "PUT", path, {"name": "renamed"})
    parts = {
        "inventories": {"CUSTOM_FPGA": {"total": 4}},
        "traits": ["CUSTOM_GOLD"],
        "aggregates": [new_uuid()],
    }
    for generation, (part, value) in enumerate(parts.items()):
        body = {"resource_provider_generation": generation, part: value}
        answer = await send(200, "PUT", f"{path}/{part}", body)
        assert answer["resource_provider_generation"] == generation + 1
    await send(204, "DELETE", f"{path}/inventories/CUSTOM_FPGA")
    added = await send(201, "POST", f"{path}/inventories", {"resource_class": "VGPU", "total": 2})
    generation = added["resource_provider_generation"]
    body = {"resource_provider_generation": generation, "total": 3}
    await send(200, "PUT", f"{path}/inventories/VGPU", body)
    reshaped = {
        "resource_provider_generation": generation + 1,
        "inventories": {"VCPU": {"total": 1}},
    }
    body = {"inventories": {PROVIDER: reshaped}, "allocations": {}}
    await send(204, "POST", "/placement/reshaper", body)
    await send(204, "DELETE", f"{path}/inventories")
    await send(204, "DELETE", f"{path}/traits")
    await send(204, "DELETE", path)
    await send(204, "DELETE", "/placement/traits/CUSTOM_GOLD")
    await send(204, "DELETE", "/placement/resource_classes/CUSTOM_FPGA")


async def test_allocations(send):
    def claim(vcpus, generation):
        return {
            "allocations": {NODE: {"resources": {"VCPU": vcpus}}},
            "consumer_generation": generation,
            "consumer_type": "INSTANCE",
            "project_id": "project",
            "user_id": "user",
        }

    path = f"/placement/allocations/{CONSUMER}"
    await send(204, "PUT", path, claim(8, None))
    await send(204, "POST", "/placement/allocations", {CONSUMER: claim(3, 1)})
    assert (await send(200, "GET", path))["consumer_generation"] == 2
    await send(204, "DELETE", path)


async def test_flavors(send):
    flavor = {"id": "x", "name": "x", "vcpus": 1, "ram": 64, "disk": 1}
    path, access = "/compute/v2.1/flavors/x", {"tenant": "project"}
    private = flavor | {"os-flavor-access:is_public": False}
    await send(200, "POST", "/compute/v2.1/flavors", {"flavor": private})
    await send(200, "POST", f"{path}/os-extra_specs", {"extra_specs": {"colour": "red"}})
    await send(200, "DELETE", f"{path}/os-extra_specs/colour")
    await send(200, "POST", f"{path}/action", {"addTenantAccess": access})
    await send(200, "POST", f"{path}/action", {"removeTenantAccess": access})
    await send(202, "DELETE", path)


async def test_aggregates(send):
    made = await send(200, "POST", "/compute/v2.1/os-aggregates", {"aggregate": {"name": "rack"}})
    path = f"/compute/v2.1/os-aggregates/{made['aggregate']['id']}"
    added = await send(200, "POST", f"{path}/action", {"add_host": {"host": "a"}})
    assert added["aggregate"]["hosts"] == ["a"]
    await send(200, "POST", f"{path}/action", {"remove_host": {"host": "a"}})
    await send(200, "DELETE", path)


async def test_services(send):
    [service] = (await send(200, "GET", "/compute/v2.1/os-services?host=a"))["services"]
    path = f"/compute/v2.1/os-services/{service['id']}"
    await send(200, "PUT", path, {"status": "disabled"})
    await send(200, "PUT", path, {"forced_down": True})
    await send(204, "DELETE", path)


async def test_server_groups_images_and_bare_metal_nodes(send):
    group = {"server_group": {"name": "web", "policy": "affinity"}}
    made = await send(200, "POST", "/compute/v2.1/os-server-groups", group)
    await send(204, "DELETE", f"/compute/v2.1/os-server-groups/{made['server_group']['id']}")
    await send(201, "POST", "/image/v2/images", {"id": IMAGE, "name": "plain"})
    await send(204, "DELETE", f"/image/v2/images/{IMAGE}")
    await send(201, "POST", "/baremetal/v1/nodes", {"uuid": MACHINE, "driver": "fake-hardware"})
    await send(204, "DELETE", f"/baremetal/v1/nodes/{MACHINE}")


async def test_key_pairs_and_quotas(send):
    await send(201, "POST", "/compute/v2.1/os-keypairs", {"keypair": {"name": "k"}})
    await send(204, "DELETE", "/compute/v2.1/os-keypairs/k")
    await send(200, "PUT", "/compute/v2.1/os-quota-sets/project", {"quota_set": {"cores": 4}})
    await send(202, "DELETE", "/compute/v2.1/os-quota-sets/project")


async def test_operations_need_no_takeover(start):
    cloud = await start(host("a"), host("b"), conductor={"lease_time": 3600})
    cutter = Cutter(cloud.store)
    kept, deleted = await cloud.build(count=2)
    assert (kept.status, (await cloud.delete(deleted.uuid)).status) == ("ACTIVE", "DELETED")
    await cloud.conductor.run_task(cloud.context, kept.uuid, "shelve")
    await rest(cloud, kept)
    await cloud.conductor.unshelve_server(cloud.context, kept.uuid, host="a")
    kept, migration = await move(cloud, "resize", await rest(cloud, kept), "b")
    assert (kept.status, migration.status) == ("ACTIVE", "confirmed")
    assert (await cloud.used(), await audit(cloud.store)) == ({"b": 1}, [])
    assert cutter.stored >= 20


async def test_outcome_that_the_feed_has_forgotten_is_reported_as_unknown(start, monkeypatch):
    cloud = await start(host("a"), only=[])
    run = cloud.store.database.run

    async def lose_the_commit(access, work):
        monkeypatch.undo()
        await run(access, work)
        await cloud.store.database.write(lambda c: c.execute(schema.feed.delete()))
        return await run(access, work)

    monkeypatch.setattr(cloud.store.database, "run", lose_the_commit)
    with pytest.raises(Unavailable, match="may or may not be stored"):
        await cloud.store.write(SetDisabled("a", True))


async def test_503_leaves_the_databases_address_to_the_log(serve, monkeypatch, caplog):
    api = await serve(host("a"), only=[])
    monkeypatch.setattr(database.Database._run_with_retries, "__defaults__", (0,))

    def refuse(*_):
        raise ConnectionRefusedError("db7.internal refused")

    sa.event.listen(api.cloud.store.database._engine.sync_engine, "before_cursor_execute", refuse)
    reply = await api.member.get("/compute/v2.1/servers")
    assert reply.status_code == 503
    for secret in (api.cloud.store.database.address.shown, "db7.internal"):
        assert secret in caplog.text
        assert secret not in reply.text
