"""Loading and calling a driver that someone else wrote."""

from importlib.metadata import EntryPoint, EntryPoints

import pytest
from kilonova.compute import driver, machine_inventories
from kilonova.compute.driver_calls import DriverCalls
from kilonova.settings import Settings, SettingsError


async def test_coroutine_behind_a_plain_decorator_is_awaited():
    async def double(number):
        return 2 * number

    def decorated(number):
        return double(number)

    assert await DriverCalls(object()).ask("double", decorated, 2) == 4


@pytest.mark.parametrize(
    ("target", "problem"),
    [
        ("no_such_module:Driver", "did not load"),
        ("json:JSONDecoder", "is not a subclass of kilonova.compute.ComputeDriver"),
        ("kilonova.compute:ComputeDriver", "does not define destroy, list_guests, spawn"),
    ],
)
def test_broken_driver_stops_the_agent_with_the_cause(monkeypatch, target, problem):
    installed = EntryPoints([EntryPoint("acme.Driver", target, driver.ENTRY_POINTS)])
    monkeypatch.setattr(driver, "entry_points", lambda group: installed)
    with pytest.raises(SettingsError, match=f"acme.Driver.*{problem}"):
        driver.load_driver(Settings(default={"compute_driver": "acme.Driver"}))


def test_machine_without_a_disk_reports_none():
    inventories = machine_inventories(Settings(), {}, vcpus=2, memory_mb=2048, disk_gb=0)
    assert list(inventories) == ["VCPU", "MEMORY_MB"]
