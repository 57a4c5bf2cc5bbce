"""A running stock Nova is switched to kilonova and back. Only its scheduler and Placement stop.

cell1 has the hosts "a" and "b", and later "flaky". cell2 has "far".
"""

import pytest

from tests.support.clouds import new_uuid

from .admin import host_of, until
from .switch import Switch

HOSTS = {"a": "cell1", "b": "cell1", "far": "cell2"}


@pytest.mark.timeout(900)
def test_nova_runs_on_kilonova_and_then_on_stock_again(services, stock, admin, mariadb, release):
    switch = Switch(services, stock, admin, mariadb.create_database())
    start_nova(switch, stock, admin)
    small, large = admin.flavor(1), admin.flavor(2)

    zone = admin.zone("east")
    for host in "ab":
        admin.add_host(zone, host)
    veterans = admin.group("anti-affinity")
    old = {host_of(server): server for server in admin.boot(small, 3, group=veterans)}
    assert old.keys() == HOSTS.keys()
    switch.prepare()
    twin = ["up", "--hosts", 1, "--port", 0, "--database", f"sqlite:///{services.folder}/twin.db"]
    for command in (["scheduler"], twin):
        assert "a nova-scheduler is using it" in switch.refusal(*command)
    admin.act(old["a"], "resize", {"flavorRef": large}, "VERIFY_RESIZE")

    waiting = switch.to_kilonova(meanwhile=lambda: admin.start_boot(small, host="a"))
    stock.start_compute("flaky", "cell1", "FakeRescheduleDriver")
    [server] = admin.booted(waiting)
    assert (host_of(server), server["OS-EXT-AZ:availability_zone"]) == ("a", "east")
    admin.act(old["a"], "confirmResize")

    add_a_host(switch, stock, admin, zone)
    retry_on_an_alternate(stock, admin, small)
    apart = admin.boot(small, 3, group=admin.group("anti-affinity"))
    assert sorted(map(host_of, apart)) == sorted(HOSTS)
    refusal = admin.refusal(small, group=veterans)
    assert "3 because the host already has its share of the group's servers" in refusal
    assert "1 because the host is disabled" in refusal

    # A disabled cell takes no new server, but its own may still be resized and rebuilt.
    stock.disable_cell("cell2")
    until(lambda: "cell is disabled" in admin.refusal(small, group=veterans))
    assert host_of(admin.act(old["far"], "resize", {"flavorRef": large}, "VERIFY_RESIZE")) == "far"
    admin.act(old["far"], "confirmResize")
    admin.act(old["far"], "rebuild", {"imageRef": new_uuid()})
    until(lambda: admin.claimed_vcpus() == admin.running_vcpus())

    move_about(admin, server, release)
    stock.computes["a"].kill()
    admin.set_service("a", forced_down=True)
    assert host_of(admin.act(server, "evacuate", {})) == "b"
    assert admin.claimed_vcpus()[server["id"]] == {"a": 1, "b": 1}  # until "a" returns
    for each in (server, *apart):
        admin.delete(each)
    until(lambda: admin.claimed_vcpus() == admin.running_vcpus())
    [server] = admin.boot(small)
    admin.act(server, "resize", {"flavorRef": large}, "VERIFY_RESIZE")

    switch.to_stock()
    admin.act(server, "confirmResize")
    assert [host_of(each) for each in admin.boot(small)] == ["b"]
    until(lambda: admin.claimed_vcpus() == admin.running_vcpus())


def start_nova(switch, stock, admin):
    stock.create_schemas()
    stock.start_api()
    switch.start_stock()
    for cell in set(HOSTS.values()):
        stock.start_conductor(cell)
    for host, cell in HOSTS.items():
        stock.start_compute(host, cell)
    until(lambda: admin.stocked_nodes() == HOSTS.keys())
    stock.manage("cell_v2", "discover_hosts")
    until(stock.count_schedulers)


def add_a_host(switch, stock, admin, zone):
    until(lambda: "flaky" in admin.stocked_nodes())
    with switch.discovering_hosts():
        until(lambda: "flaky" in admin.mapped_hosts())
    admin.add_host(zone, "flaky")
    huge = admin.flavor(2000)
    # Xena's fake driver limits one claim to the host's size.
    why = "does not give 1024000 MEMORY_MB" if stock.release.name == "xena" else "has less"
    until(lambda: f"3 because the host {why}" in admin.refusal(huge, availability_zone="east"))


def retry_on_an_alternate(stock, admin, flavor):
    """The new host is the emptiest. It fails the build, and Nova claims our next choice."""
    [server] = admin.boot(flavor)
    assert server["id"] in stock.computes["flaky"].output()
    assert admin.claimed_vcpus()[server["id"]] == {host_of(server): 1}
    assert host_of(server) in ("a", "b")
    admin.set_service("flaky", status="disabled")


def move_about(admin, server, release):
    """Take a server from "a" to "b" and back, in each way that asks the scheduler."""
    live = {"host": None, "block_migration": "auto"}
    assert host_of(admin.act(server, "os-migrateLive", live)) == "b"
    assert host_of(admin.act(server, "migrate", None, "VERIFY_RESIZE")) == "a"
    assert host_of(admin.act(server, "revertResize")) == "b"
    admin.act(server, "shelve", None, "SHELVED_OFFLOADED")
    if release.number < 26:  # it can name only a zone
        admin.set_service("b", status="disabled")
        until(lambda: "disabled" in admin.refusal(admin.flavor(1), host="b"))
        assert host_of(admin.act(server, "unshelve", {"availability_zone": "east"})) == "a"
        admin.set_service("b", status="enabled")
    else:
        assert host_of(admin.act(server, "unshelve", {"host": "a"})) == "a"
    until(lambda: admin.claimed_vcpus() == admin.running_vcpus())
