"""Stock nova-compute pins guests and gives them PCI devices where kilonova said that it could.

Each of the hosts "a" and "b" has two cells of four dedicated CPUs, and one card in its second cell.
"""

import json
from pathlib import Path

import pytest

from benchmarks.stock.neighbours import serve_neighbours

from .admin import has_outcome, host_of, until
from .releases import LATEST
from .stock import Stock
from .switch import Switch

CARD = {"vendor_id": "10de", "product_id": "2236"}
PINNED = {"hw:cpu_policy": "dedicated"}
OPTIONS = {
    "filter_scheduler": {
        "enabled_filters": "ComputeFilter,PciPassthroughFilter,NUMATopologyFilter"
    },
    "pci": {
        "alias": json.dumps({"name": "card", "numa_policy": "required", **CARD}),
        "device_spec": json.dumps(CARD),
    },
    # Without alternates, a build that nova-compute turns down cannot succeed elsewhere unseen.
    "scheduler": {"max_attempts": 1},
}


class EquippedStock(Stock):
    def _write(self, name, **sections):
        return super()._write(name, **sections | (OPTIONS if "glance" in sections else {}))

    def _start(self, name, command, environment=None):
        if command[0] == "nova-compute":
            command = [
                "python",
                "-P",
                Path(__file__).with_name("equipped_compute.py"),
                *command[1:],
            ]
        return super()._start(name, command, environment)


@pytest.fixture
def release():
    return LATEST


@pytest.fixture
def stock(services, rabbitmq, mariadb, keystone, release, nova_prefix):
    with serve_neighbours() as url:
        yield EquippedStock(services, rabbitmq, mariadb, keystone, url, release, nova_prefix)


@pytest.mark.timeout(900)
def test_pinned_guest_and_pci_guest_boot_and_move(services, stock, admin, mariadb):
    Switch(services, stock, admin, mariadb.create_database()).from_the_first("EquippedDriver")
    pinned = flavor(admin, 3, PINNED)
    with_card = flavor(admin, 2, PINNED | {"pci_passthrough:alias": "card:1"})

    # A burst finds each card once. Nova's scheduler would send several guests to the same one.
    names = [admin.start_boot(with_card) for _ in range(3)]
    servers = until(lambda: finished(admin, names))
    [refused] = (server for server in servers if server["status"] == "ERROR")
    assert "2 because the host's NUMA cells that have room lack free PCI" in message_of(refused)
    carded = {host_of(server): server for server in servers if server is not refused}
    assert [cell_of(admin, carded[host]) for host in "ab"] == [1, 1]

    # Only the first cells have three CPUs left.
    [guest] = admin.boot(pinned)
    assert cell_of(admin, guest) == 0
    moved = move(admin, guest)
    assert (host_of(moved) != host_of(guest), cell_of(admin, moved)) == (True, 0)

    admin.delete(carded["b"])
    # No host has this many CPUs, which is the reason given once the bridge has seen the free card.
    huge = flavor(admin, 5000, {"pci_passthrough:alias": "card:1"})
    until(lambda: "1 because the host lacks free PCI" in admin.refusal(huge))
    moved = move(admin, carded["a"])
    assert (host_of(moved), cell_of(admin, moved)) == ("b", 1)


def flavor(admin, vcpus, specs):
    id_ = admin.flavor(vcpus)
    admin.compute("POST", f"/flavors/{id_}/os-extra_specs", {"extra_specs": specs})
    return id_


def finished(admin, names):
    servers = admin.compute("GET", "/servers/detail")["servers"]
    ended = [server for server in servers if has_outcome(server)]
    return len(ended) == len(names) and ended


def message_of(server):
    return server["fault"]["message"]


def cell_of(admin, server):
    """Return the cell of the host to which nova-compute has pinned a server."""
    [cell] = admin.compute("GET", f"/servers/{server['id']}/topology")["nodes"]
    assert cell["cpu_pinning"]
    return cell["host_node"]


def move(admin, server):
    admin.act(server, "migrate", None, "VERIFY_RESIZE")
    return admin.act(server, "confirmResize")
