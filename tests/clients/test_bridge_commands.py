"""``kilonova bridge``, ``db sync`` and ``check``, given a nova.conf."""

import json
import re

import httpx
from kilonova.testing import free_port, wait_until


def test_bridge_runs_on_a_database_of_its_own_and_reports_its_lag(nova, services, mariadb):
    cell, port = nova.add_cell("only"), free_port()
    cell.add_host("a")
    nova_conf = ("--config-file", services.config(**nova.sections))
    own = services.config(
        kilonova_database={"connection": mariadb.create_database()},
        bridge={"poll_interval": 0.1, "max_lag": 2},
        monitoring={"port": port},
    )
    placement = mariadb.create_database()
    mariadb.query("CREATE TABLE resource_providers (id INT)", placement)
    for arguments, reason in (
        (("db", "sync", "--database", placement), "is Placement's"),
        (("db", "sync", *nova_conf), "is taken to be Nova's"),
        (("db", "sync", "--database", cell.url), "is Nova's: it has the table compute_nodes"),
        (("bridge", *nova_conf), "needs a database of its own"),
    ):
        refused = services.run(*arguments)
        assert refused.returncode == 1
        assert reason in refused.stderr
        assert "[kilonova_database] connection" in refused.stderr
    assert mariadb.query("SHOW TABLES", nova.cell0_url) == ""

    assert services.run("db", "sync", *nova_conf, "--config-file", own).returncode == 0
    bridge = services.start("bridge", *nova_conf, "--config-file", own)
    assert "ready: bridge, 1 cells, 1 hosts" in bridge.output()

    def get(path):
        return httpx.get(f"http://127.0.0.1:{port}/{path}", trust_env=False)

    wait_until(lambda: get("readyz").status_code == 200)
    nova.api.update("cell_mappings", "name = 'only'", database_connection="{nonsense}")
    wait_until(lambda: get("readyz").json()["checks"] == {"database": True, "nova": False})
    lag = re.search(rf'bridge_lag_seconds{{database="{cell.uuid}"}} (\S+)', get("metrics").text)
    assert float(lag[1]) > 2
    bridge.wait_for(re.compile("behind Nova, for the cell 'only'"))
    assert "is a template that [database] connection cannot fill in" in bridge.output()

    cell.sql("UPDATE alembic_version SET version_num = 'f00'")
    nova.api.update("cell_mappings", "name = 'only'", database_connection=cell.url)
    assert bridge.wait() == 1
    assert "is at the revision 'f00'" in bridge.output()
    assert "Traceback" not in bridge.output()
    assert mariadb.password not in bridge.output()


def test_check_passes_a_plain_cloud_and_lists_every_obstacle_of_another(nova, services):
    cell = nova.add_cell("only")
    nova.add_flavor("pinned", {"hw:cpu_policy": "dedicated", "hw:mem_page_size": "large"})
    nova.add_flavor("sealed", {"hw:mem_encryption": "true", "accel:device_profile": "fpga"})
    nova.add_flavor("gpu", {"pci_passthrough:alias": "gpu:1", "capabilities:cpu_arch": "x86_64"})
    nova.add_flavor("metal", {"hw:pmem": "4GB", "capabilities:boot_mode": "uefi"})
    nova.add_aggregate("packed", ram_weight_multiplier="-1", metrics_weight_multiplier="2")
    plain = services.config(
        **nova.sections,
        scheduler={"workers": 4, "discover_hosts_in_cells_interval": -1},
        filter_scheduler={"pci_in_placement": True},
        pci={"alias": '{"name": "gpu", "vendor_id": "10de", "product_id": "1db4"}'},
    )
    passed = services.run("check", "--config-file", plain)
    assert passed.stdout.endswith(
        "Checked the options and 4 flavors, and found nothing that kilonova lacks.\n"
    )
    assert "note: broker not tried" in passed.stdout
    assert passed.returncode == 0

    nova.add_flavor("odd", {"hw:numa_nodes": "x", "capabilities:limits": "1", "trait:X": "yes"})
    embedded = {
        "cur": {"nova_object.data": {"name": "old", "extra_specs": {"hw:cpu_policy": "own"}}}
    }
    for deleted in (0, 0, 1):
        server = cell.add_instance("a", deleted=deleted)
        cell.insert("instance_extra", instance_uuid=server, flavor=json.dumps(embedded))
    nova.add_aggregate("measured", power_weight_multiplier="2")
    nova.add_cell("newer").sql("UPDATE alembic_version SET version_num = 'f00'")
    more = services.config(
        DEFAULT={"servicegroup_driver": "mc", "transport_url": "rabbit://mq.invalid/"},
        oslo_messaging_rabbit={
            "ssl": True,
            "ssl_ca_file": "/no/such.pem",
            "rabbit_quorum_queues": 1,
        },
        bridge={"nova_manage": "/no/such/nova-manage"},
        keystone_authtoken={"auth_section": "service_user"},
        scheduler={
            "query_placement_for_routed_network_aggregates": True,
            "discover_hosts_in_cells_interval": 300,
        },
        filter_scheduler={
            "enabled_filters": "AggregateRamFilter,ComputeCapabilitiesFilter,MetricsFilter",
            "weight_classes": "acme.PowerWeigher",
            "pci_in_placement": False,
        },
        metrics={"weight_setting": "cpu.percent"},
    )
    failed = services.run("check", "--config-file", plain, "--config-file", more, "--json")
    assert failed.returncode == 1
    found = json.loads(failed.stdout)["unsupported"]
    assert sorted(f"{each['kind']} {each['name']}" for each in found) == [
        "aggregate power_weight_multiplier",
        "database not read",
        "extra_spec capabilities:limits",
        "extra_spec hw:cpu_policy",
        "extra_spec hw:numa_nodes",
        "extra_spec trait:X",
        "filter AggregateRamFilter",
        "option [DEFAULT] servicegroup_driver",
        "option [keystone_authtoken]",
        "option [metrics] weight_setting",
        "option [neutron]",
        "option [oslo_messaging_rabbit]",
        "option [oslo_messaging_rabbit] rabbit_quorum_queues",
        "option [scheduler] discover_hosts_in_cells_interval",
        "weigher acme.PowerWeigher",
    ]
    assert sum(each["where"].endswith("(flavor 'old'), and 1 more") for each in found) == 1
