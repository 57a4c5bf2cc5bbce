"""The usual calls of openstacksdk's cloud layer."""

import pytest

from tests.functional.api.test_lifecycle import KEY

pytestmark = pytest.mark.kilonova(options={"kilonova_api": {"users": "alice:lab:member"}})


def test_member_takes_a_server_through_its_life(kilonova_cloud):
    cloud = kilonova_cloud.connect("alice")
    cloud.create_keypair("deploy", KEY)
    group = cloud.create_server_group("apart", policy="anti-affinity")
    server = cloud.create_server(
        "web",
        image=cloud.get_image("cirros"),
        flavor=cloud.get_flavor_by_ram(1024),
        key_name="deploy",
        userdata="#cloud-config",
        meta={"role": "web", "old": "yes"},
        group="apart",
        wait=True,
    )
    assert (server.status, server.flavor.original_name) == ("ACTIVE", "m1.small")
    assert server.public_v4 == server.addresses["public"][0]["addr"]
    assert cloud.get_server_group(group.id).member_ids == [server.id]

    cloud.set_server_metadata("web", {"role": "app"})
    cloud.delete_server_metadata("web", ["old"])
    cloud.update_server("web", name="app")
    rebuilt = cloud.rebuild_server(server.id, cloud.get_image_id("cirros"), wait=True)
    assert (rebuilt.name, rebuilt.metadata) == ("app", {"role": "app"})
    [listed] = cloud.list_servers(detailed=True)
    assert (listed.image["name"], listed.interface_ip) == ("cirros", server.public_v4)
    assert cloud.get_compute_limits().total_instances_used == 1

    assert cloud.delete_server("app", wait=True, delete_ips=True)
    assert cloud.delete_server_group("apart") and cloud.delete_keypair("deploy")
    assert cloud.search_servers("*") == cloud.list_keypairs() == []


def test_admin_shapes_the_cloud(kilonova_cloud):
    cloud = kilonova_cloud.connect()
    flavor = cloud.create_flavor("vector", ram=512, vcpus=2, disk=1)
    cloud.set_flavor_specs(flavor.id, {"trait:HW_CPU_X86_AVX2": "required"})
    cloud.create_aggregate("rack", availability_zone="east")
    cloud.add_host_to_aggregate("rack", "host00002")
    cloud.set_aggregate_metadata("rack", {"row": "7"})
    assert sorted(cloud.list_availability_zone_names()) == ["east", "nova"]

    server = cloud.create_server("db", "cirros", "vector", availability_zone="east", wait=True)
    assert server.compute_host == "host00002"
    assert [each.name for each in cloud.list_hypervisors()].count("host00002") == 1
    cloud.set_compute_quotas("admin", instances=5)
    assert cloud.get_compute_quotas("admin").instances == 5
    assert len(cloud.get_compute_usage("admin").server_usages) == 1
    assert cloud.delete_flavor("vector")
