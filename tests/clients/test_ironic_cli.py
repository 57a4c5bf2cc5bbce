"""The stock client enrols a node in `kilonova up`, and puts a server on it."""

import sys
from pathlib import Path

from kilonova.testing import wait_until
from kilonova.testing.server import find_program, run


def test_an_enrolled_node_takes_a_server(services):
    state = services.folder / "state"
    services.start("up", "--hosts", 0, "--port", 0, "--state-dir", state)
    program = find_program("openstack", "python-openstackclient", [Path(sys.executable).parent])
    cloud = {"OS_CLIENT_CONFIG_FILE": str(state / "clouds.yaml"), "OS_CLOUD": "kilonova"}

    def openstack(command):
        return run([program, *command.split()], cloud, cwd=services.folder).strip()

    create = "baremetal node create --driver fake-hardware --name node-1 --resource-class gold"
    node = openstack(f"{create} -f value -c uuid")
    openstack("baremetal node manage node-1")
    openstack("baremetal node provide node-1")
    amounts = ("CUSTOM_GOLD=1", "VCPU=0", "MEMORY_MB=0", "DISK_GB=0")
    openstack("flavor create bm.gold " + " ".join(f"--property resources:{a}" for a in amounts))
    wait_until(lambda: node in openstack("allocation candidate list --resource CUSTOM_GOLD=1"))

    server = openstack("server create metal --flavor bm.gold --image cirros -f value -c id")
    deployed = "baremetal node list --provision-state active --fields instance_uuid -f value"
    assert wait_until(lambda: openstack(deployed)) == server
