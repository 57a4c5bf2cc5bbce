"""Version caps: pinned, automatic, and changed while running."""

import pytest
from kilonova.rpc import MemoryTransport, RpcClient
from kilonova.rpc.levels import RELEASES, SERVICE_VERSION, Levels
from kilonova.settings import Settings, SettingsError

NEWEST = RELEASES[SERVICE_VERSION]


def pinned(**levels):
    return Settings(upgrade_levels=levels)


@pytest.mark.parametrize(
    ("kind", "level", "cap"),
    [
        ("scheduler", "4.3", "4.3"),
        ("scheduler", "Kilo", "4.2"),
        ("compute", "antares", "1.0"),
        ("compute", "auto", NEWEST.compute),
        ("compute", "caracal", NEWEST.compute),  # a nova.conf's pin on Nova's own computes
        ("compute", "6.3", NEWEST.compute),
    ],
)
def test_level_is_a_number_a_release_or_auto(kind, level, cap):
    assert Levels(pinned(**{kind: level})).cap(kind) == cap


def test_auto_follows_the_oldest_service_and_a_pin_does_not():
    levels = Levels(pinned(conductor=NEWEST.conductor))
    client = levels.govern("compute", RpcClient(MemoryTransport(), topic="any"))
    levels.learn({"compute": 1, "conductor": 1})
    assert (client.version_cap, levels.cap("conductor")) == ("1.0", NEWEST.conductor)
    levels.learn({"compute": SERVICE_VERSION + 1})
    assert client.version_cap == NEWEST.compute
    levels.meet("compute", 1)
    assert client.version_cap == "1.0"


@pytest.mark.parametrize("level", ["pluto", "3.0", "4"])
def test_wrong_level_changes_nothing(level):
    levels = Levels(pinned(scheduler="pike"))
    with pytest.raises(SettingsError, match=level):
        levels.configure(pinned(scheduler=level))
    assert levels.cap("scheduler") == "4.4"
