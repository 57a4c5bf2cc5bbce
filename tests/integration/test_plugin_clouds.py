"""What a test can do to the clouds that the pytest plugin gives it."""

import os
import threading

import pytest
from keystoneauth1.exceptions import ConnectFailure
from kilonova.api.default_catalog import IMAGE_ID
from kilonova.fleet import FleetError
from kilonova.objects.errors import KilonovaError, NotFound, NoValidHost
from kilonova.rpc import Context
from kilonova.settings import SettingsError
from kilonova.testing import Cloud, RabbitMQCloud, wait_until

from tests.support.clouds import flavor, host, spec

FORGIVING = {"filter_scheduler": {"build_failure_weight_multiplier": 0}}
pytestmark = pytest.mark.kilonova(hosts=1, options=FORGIVING)

FLEET = {
    "hosts": [
        host("large", memory_mb=16384),
        host("small", pci_pools=[{"vendor_id": "10de", "product_id": "1db4", "count": 1}]),
        host("off", down=True),
    ],
    "flavors": {
        "gpu": {
            "resources": {"VCPU": 1, "MEMORY_MB": 512, "DISK_GB": 1},
            "extra_specs": {"pci_passthrough:alias": "v100:1"},
        }
    },
    "pci_aliases": [{"name": "v100", "vendor_id": "10de", "product_id": "1db4"}],
}


@pytest.fixture(
    params=["kilonova_cloud", pytest.param("kilonova_rabbitmq_cloud", marks=pytest.mark.slow)]
)
def cloud(request):
    return request.getfixturevalue(request.param)


def start_build(client, size="m1.tiny"):
    size = client.compute.find_flavor(size, ignore_missing=False)
    return client.compute.create_server(
        name="vm", image_id=IMAGE_ID, flavor_id=size.id, networks="none"
    ).id


def settled(client, uuid):
    return wait_until(lambda: (s := client.compute.get_server(uuid)).status != "BUILD" and s)


@pytest.mark.kilonova(fleet=FLEET, options={"DEFAULT": {"debug": True}})
async def test_hosts_services_and_versions_are_controlled(cloud, caplog):
    """One test for them all, as a cloud of processes is slow to start."""
    client = cloud.connect()

    def place(size="m1.tiny"):
        return settled(client, start_build(client, size)).compute_host

    def up():
        return {s.host for s in client.compute.services(binary="nova-compute") if s.state == "up"}

    assert (cloud.hosts, up()) == (["large", "off", "small"], {"large", "small"})
    assert (place(), place("gpu")) == ("large", "small")

    cloud.fail_builds("large")
    assert place() == "small"
    cloud.stop_host("small")
    assert (up(), place()) == ({"large"}, None)
    cloud.start_host("off")
    assert (up(), place()) == ({"large", "off"}, "off")
    cloud.fail_builds("large", False)

    cloud.stop_service("scheduler")
    waiting = start_build(client)
    assert client.compute.get_server(waiting).status == "BUILD"
    cloud.start_service("scheduler")
    assert settled(client, waiting).compute_host == "large"

    [choices] = await cloud.scheduler.select_destinations(Context(), spec(), None)
    assert [choice.service_host for choice in choices] == ["large", "off"]
    with pytest.raises(NoValidHost, match="MEMORY_MB"):
        await cloud.scheduler.select_destinations(Context(), spec(flavor(1, 10**6)), None)

    # Before 4.5 a conductor is given no alternates, and must ask the scheduler again.
    cloud.pin_rpc(scheduler="4.4")
    [choices] = await cloud.scheduler.select_destinations(Context(), spec(), None)
    assert len(choices) == 1

    def calls():
        logs = caplog.text + "".join(text for _, text in cloud.logs())
        return logs.count("Received 'select_destinations'")

    cloud.fail_builds("large")
    before = calls()
    assert (place(), calls() - before) == ("off", 2)


@pytest.mark.kilonova(options={"kilonova_api": {"users": ["alice:lab:member:pa$s"]}})
def test_marks_add_up_and_clients_find_only_this_cloud(monkeypatch, request):
    monkeypatch.setenv("OS_AUTH_URL", "https://production.invalid")
    cloud = request.getfixturevalue("kilonova_cloud")
    assert {name: text for name, text in os.environ.items() if name.startswith("OS_")} == {
        "OS_CLIENT_CONFIG_FILE": str(cloud.clouds_yaml),
        "OS_CLOUD": "kilonova",
    }
    assert cloud.hosts == ["host00000"]
    assert "build_failure_weight_multiplier = 0" in (cloud.folder / "kilonova.conf").read_text()
    assert "password: pa$s" in cloud.clouds_yaml.read_text()
    assert cloud.connect("alice").current_project.name == "lab"


def test_cloud_ends_cleanly_while_its_work_waits_for_a_stopped_service(tmp_path):
    threads = set(threading.enumerate())
    with Cloud(tmp_path) as cloud:
        with pytest.raises(NotFound, match="The nearest is 'host00001'"):
            cloud.stop_host("host0001")
        with pytest.raises(NotFound, match="no service 'schedular'"):
            cloud.stop_service("schedular")
        with pytest.raises(SettingsError, match="It must be auto, a version"):
            cloud.pin_rpc(scheduler="pluto")
        client = cloud.connect()
        client.authorize()
        cloud.stop_service("api")
        with pytest.raises(ConnectFailure):
            client.session.get(cloud.url)
        cloud.start_service("api")
        cloud.stop_host("host00001")
        cloud.stop_service("scheduler")
        start_build(client)
        cloud.stop_service("conductor")
        with pytest.raises(KilonovaError, match="needs the conductor"):
            cloud.start_host("host00001")
    wait_until(lambda: set(threading.enumerate()) <= threads)
    with pytest.raises(KilonovaError, match="needs an empty folder"), Cloud(tmp_path):
        pass


@pytest.mark.parametrize(
    ("arguments", "kind", "cause"),
    [
        ({"hosts": 1, "fleet": FLEET}, TypeError, "not both"),
        ({"hosts": [host("a")]}, TypeError, "hosts is a number"),
        ({"fleet": {"hosts": [{"nane": "a"}]}}, FleetError, "Did you mean name"),
        ({"options": {"scheduler": {"max_atempts": 1}}}, SettingsError, "mean max_attempts"),
        ({"options": {"glance": {"debug": True}}}, SettingsError, r"no option \[glance\] debug"),
        ({"options": {"DEFAULT": {"state_path": "x"}}}, SettingsError, "state_path itself"),
        ({"options": {"filter_scheduler": {"enabled_filters": ["Moon"]}}}, SettingsError, "Moon"),
    ],
)
def test_wrong_description_is_refused_with_its_cause(tmp_path, arguments, kind, cause):
    with pytest.raises(kind, match=cause), Cloud(tmp_path, **arguments):
        pass


def test_broker_must_be_rabbitmq(tmp_path):
    with pytest.raises(SettingsError, match="rabbit://USER") as refusal:
        RabbitMQCloud(tmp_path, "amqp://me:s3cret@broker.invalid/")
    assert "s3cret" not in str(refusal.value)
