"""``enable_new_services``, which lets an operator try a host before it takes servers."""

from kilonova.compute.agent import serve_agent
from kilonova.compute.drivers.fake.driver import FakeDriver
from kilonova.rpc.levels import Levels
from kilonova.store import schema
from kilonova.store.inventory.hosts import SetDisabled

from tests.support.clouds import host, new_uuid


async def test_a_new_agent_starts_disabled_but_only_the_first_time(start):
    cloud = await start(host("enrolled"), default={"enable_new_services": False})
    settings, identity = cloud.settings, new_uuid()

    async def reasons_after_a_start():
        driver, levels = FakeDriver(settings), Levels(settings)
        async with serve_agent(settings, cloud.transport, levels, driver, identity, "new"):
            hosts = await cloud.rows(schema.hosts.select())
            return {each.name: each.disabled_reason for each in hosts if each.disabled}

    [(name, reason)] = (await reasons_after_a_start()).items()
    assert (name, "enable_new_services" in reason) == ("new", True)
    await cloud.store.write(SetDisabled("new", False))
    assert await reasons_after_a_start() == {}
