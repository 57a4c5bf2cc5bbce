"""An agent that meets too new an object has the conductor backport it."""

from kilonova.compute import manager
from kilonova.compute.drivers.fake.driver import FakeDriver
from kilonova.objects import ObjectTooNew, load, versions_for

from tests.support.clouds import host


async def test_older_agent_builds_from_a_backported_spec(start, monkeypatch):
    def load_as_of_1_12(primitive, expected):
        if primitive["nova_object.version"] != "1.12":
            raise ObjectTooNew("RequestSpec is newer than 1.12.")
        return load(primitive, expected)

    built = []
    spawn = FakeDriver.spawn

    async def recording_spawn(driver, guest):
        built.append(guest.spec)
        await spawn(driver, guest)

    monkeypatch.setattr(manager, "load", load_as_of_1_12)
    monkeypatch.setattr(manager, "versions_for", lambda name: versions_for(name) | {name: "1.12"})
    monkeypatch.setattr(FakeDriver, "spawn", recording_spawn)
    [server] = await (await start(host("a"))).build()
    assert server.status == "ACTIVE"
    assert [("requested_networks" in spec, spec.flavor.vcpus) for spec in built] == [(False, 1)]
