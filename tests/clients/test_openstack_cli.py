"""What an operator types after ``kilonova up``."""

import pytest
from kilonova.testing import Services
from kilonova.testing.deployment import write_fleet
from kilonova.testing.waiting import wait_until

from tests.clients.stock_cli import OpenStack
from tests.support.clouds import host

HOST = "OS-EXT-SRV-ATTR:host"
CREATE = "server create --image cirros --flavor m1.tiny"


@pytest.fixture(scope="module")
def clouds_file(tmp_path_factory):
    with Services(tmp_path_factory.mktemp("cloud")) as services:
        hosts = [
            host("plain", vcpus=32),
            host("spare", vcpus=32),
            host("vector", traits=["HW_CPU_X86_AVX", "HW_CPU_X86_AVX2"]),
            host("busy", instances=[{"flavor": "big", "count": 2}], disabled=True),
            host("fresh", disabled=True),  # stays empty, so that it may join a zone
        ]
        flavors = {"big": {"resources": {"VCPU": 3, "MEMORY_MB": 1024, "DISK_GB": 10}}}
        fleet = write_fleet(services.folder, hosts, flavors=flavors)
        config = services.config(kilonova_api={"users": "alice:research:member"})
        state = services.folder / "state"
        flags = ["--fleet", fleet, "--config-file", config, "--state-dir", state, "--port", 0]
        cloud = services.start("up", *flags)
        yield state / "clouds.yaml"
        assert "Traceback" not in cloud.output()


@pytest.fixture
def openstack(clouds_file):
    return OpenStack(clouds_file)


def settled(openstack, name):
    """--wait would sleep for five seconds between looks."""
    return wait_until(
        lambda: (server := openstack.json(f"server show {name}"))["status"] != "BUILD" and server
    )


def column(rows, name):
    return sorted(row[name] for row in rows)


def test_flavor_with_a_trait_places_a_server_or_says_why_not(openstack):
    openstack("flavor create --vcpus 1 --ram 512 --disk 1 --property a=b avx")
    openstack("flavor set --property trait:HW_CPU_X86_AVX2=required avx")
    assert len(openstack.json("flavor show avx")["properties"]) == 2
    assert {"avx", "big", "m1.tiny"} <= set(column(openstack.json("flavor list --long"), "Name"))

    server = openstack.json("server create --image cirros --flavor avx --no-network --wait fast")
    assert (server["status"], server[HOST]) == ("ACTIVE", "vector")
    openstack("server delete --wait fast")
    assert "No Server found" in openstack.refusal("server show fast")

    openstack("server create --image cirros --flavor avx --host plain misfit")
    assert "HW_CPU_X86_AVX2" in settled(openstack, "misfit")["fault"]["message"]


def test_image_property_places_a_server(openstack):
    openstack("image create --property hw_architecture=x86_64 tuned")
    openstack("image set --property trait:HW_CPU_X86_AVX=required tuned")
    assert openstack.json("image show tuned")["properties"]["trait:HW_CPU_X86_AVX"] == "required"
    assert column(openstack.json("image list"), "Name") == ["cirros", "tuned"]
    openstack("server create --image tuned --flavor m1.tiny --nic none tuned")
    assert settled(openstack, "tuned")[HOST] == "vector"


def test_group_spreads_a_batch(openstack):
    rule = "--policy anti-affinity --rule max_server_per_host=1"
    group = openstack.json(f"server group create {rule} apart")["id"]
    openstack(f"{CREATE} --server-group apart --min 2 --max 3 web")

    def hosts():
        rows = openstack.json("server list --long --name web --status ACTIVE")
        return len(rows) == 3 and column(rows, "Host")

    assert wait_until(hosts) == ["plain", "spare", "vector"]
    openstack(f"{CREATE} --hint group={group} fourth")
    assert settled(openstack, "fourth")["status"] == "ERROR"
    assert len(openstack.json("server group show apart")["members"]) == 3


def test_aggregate_makes_a_zone(openstack):
    openstack("aggregate create --zone west rack")
    openstack("aggregate set --name rack-1 --property ssd=true rack")
    added = openstack.json("aggregate add host rack-1 fresh")
    assert (added["hosts"], added["properties"]["ssd"]) == (["fresh"], "true")
    assert "west" in column(openstack.json("availability zone list --compute --long"), "Zone Name")
    assert openstack.json("hypervisor show fresh")["aggregates"] == ["rack-1"]
    openstack("compute service set --enable fresh nova-compute")
    openstack(f"{CREATE} --availability-zone west western")
    assert settled(openstack, "western")[HOST] == "fresh"
    openstack("compute service set --disable fresh nova-compute")


def test_service_is_disabled_and_forced_down(openstack):
    openstack("compute service set --disable --disable-reason fan --down busy nova-compute")
    (row,) = openstack.json("compute service list --long --host busy")
    assert (row["Status"], row["Disabled Reason"], row["State"]) == ("disabled", "fan", "down")
    assert "still has servers" in openstack.refusal(f"compute service delete {row['ID']}")
    openstack("compute service set --up busy nova-compute")


def test_placement_has_the_figures_that_hypervisors_lose(openstack):
    (row,) = openstack.json("hypervisor list --matching busy")
    old = openstack.json("--os-compute-api-version 2.87 hypervisor show busy")
    assert (old["vcpus"], old["vcpus_used"], old["running_vms"]) == (8, 6, 2)
    assert "vcpus" not in openstack.json("hypervisor show busy")
    assert openstack.json("hypervisor stats show")["vcpus"] == 72

    provider = row["ID"]
    assert provider in column(openstack.json("resource provider list"), "uuid")
    inventories = openstack.json(f"resource provider inventory list {provider}")
    assert {row["resource_class"]: row["total"] for row in inventories}["VCPU"] == 8
    usages = openstack.json(f"resource provider usage show {provider}")
    assert {"resource_class": "VCPU", "usage": 6} in usages
    assert "COMPUTE_NODE" in openstack(f"resource provider trait list {provider}")
    assert len(openstack.json("server list --host busy")) == 2
    wanted = "--resource VCPU=1 --required HW_CPU_X86_AVX2"
    assert len(openstack.json(f"allocation candidate list {wanted}")) == 1


def test_member_has_its_own_project(openstack, clouds_file):
    alice = OpenStack(clouds_file, "kilonova-alice")
    alice(f"{CREATE} hers")
    assert column(alice.json("server list"), "Name") == ["hers"]
    assert "Only an admin" in alice.refusal("hypervisor list")
    assert column(openstack.json("server list --project research"), "Name") == ["hers"]


def test_enrolled_node_is_given_a_server(openstack):
    openstack("baremetal node create --driver fake-hardware --name metal --resource-class tin")
    openstack("baremetal node set --resource-class gold metal")
    openstack("baremetal node add trait metal CUSTOM_QUIET")
    openstack("baremetal node maintenance set --reason dust metal")
    (row,) = openstack.json("baremetal node list --resource-class gold")
    assert row["maintenance"] is True
    openstack("baremetal node maintenance unset metal")
    openstack("baremetal node manage metal")
    openstack("baremetal node provide --wait 60 metal")
    wait_until(lambda: openstack.json("allocation candidate list --resource CUSTOM_GOLD=1"))

    specs = ("CUSTOM_GOLD=1", "VCPU=0", "MEMORY_MB=0", "DISK_GB=0")
    openstack(f"flavor create {' '.join(f'--property resources:{s}' for s in specs)} gold")
    openstack("server create --image cirros --flavor gold bare")
    server = settled(openstack, "bare")
    assert server["status"] == "ACTIVE"
    assert openstack.json("baremetal node show metal")["instance_uuid"] == server["id"]
