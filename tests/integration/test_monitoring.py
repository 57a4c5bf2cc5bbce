"""Metrics, health checks and logs, of real processes."""

import json
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from signal import SIGCONT, SIGSTOP, SIGTERM

import httpx
import psutil
import pytest
from kilonova.settings import load_settings
from kilonova.testing import all_ready
from kilonova.testing.deployment import write_fleet
from kilonova.testing.waiting import TIMEOUT, eventually, wait_until
from prometheus_client.parser import text_string_to_metric_families

from tests.functional.api.compute import server_body
from tests.integration.deployments import Deployment
from tests.support.api import log_in
from tests.support.clouds import host
from tests.support.source import ROOT

MONITORED = {"port": 0, "check_timeout": 1}
API = {"port": 0, "admin_password": "a-secret-word"}
EXAMPLES = ROOT / "examples" / "systemd"


def get(process, path):
    url = re.search(r"checks are at (http://[\d.:]+)", process.wait_for("checks are at"))[1]
    return httpx.get(url + path, trust_env=False, timeout=TIMEOUT)


def readiness(process):
    reply = get(process, "/readyz")
    assert reply.status_code == (200 if reply.json()["ready"] else 503)
    return reply.json()


def metrics(process):
    families = text_string_to_metric_families(get(process, "/metrics").text)
    return {
        (sample.name.removeprefix("kilonova_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def client_of(process):
    url = re.search(r"^ready.* at (http[^,\s]+)", process.output(), re.MULTILINE)[1]
    return httpx.AsyncClient(base_url=url, trust_env=False, timeout=TIMEOUT)


def up(services, *flags, env=None, **sections):
    state, config = services.folder / "state", services.config(kilonova_api=API, **sections)
    return services.start("up", "--state-dir", state, "--config-file", config, *flags, env=env)


async def test_metrics_count_decisions_and_capacity(services):
    hosts = [host("a", vcpus=4), host("b", vcpus=2, disabled=True), host("c", forced_down=True)]
    cloud = up(services, "--fleet", write_fleet(services.folder, hosts), monitoring=MONITORED)
    async with client_of(cloud) as admin:
        await log_in(admin, "admin", API["admin_password"])
        for flavor in ("3", "5"):  # of 2 VCPU, and of 8
            reply = await admin.post("/compute/v2.1/servers", json=server_body(flavorRef=flavor))
            assert reply.status_code == 202, reply.text
    expected = {
        ("decisions_total", "placed"): 1,
        ("decisions_total", "refused"): 1,
        ("decision_seconds_count",): 2,
        ("claim_conflicts_total",): 0,
        ("resource_capacity", "VCPU"): 14,
        ("resource_used", "VCPU"): 2,
        ("resource_free", "VCPU"): 12,
        ("ready",): 1,
        **{("hosts", state): 1 for state in ("up", "disabled", "down")},
    }
    await eventually(lambda: metrics(cloud).items() >= expected.items())
    page = (ROOT / "docs/operating/monitoring.md").read_text()
    served = re.findall(r"# TYPE (kilonova\w+)", get(cloud, "/metrics").text)
    assert [name for name in served if f"`{name}`" not in page and "_created" not in name] == []


def test_nothing_listens_unless_asked_and_systemd_is_told(services):
    with (
        tempfile.TemporaryDirectory() as folder,  # a socket's path must be short
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
    ):
        manager.bind(f"{folder}/notify")
        manager.settimeout(TIMEOUT)
        cloud = up(services, "--only", "scheduler", env={"NOTIFY_SOCKET": f"{folder}/notify"})
        assert psutil.Process(cloud.pid).net_connections() == []
        assert (manager.recv(99), cloud.stop(), manager.recv(99)) == (b"READY=1", 0, b"STOPPING=1")


def test_warning_about_the_configuration_is_json_too(services):
    config = services.config(DEFAULT={"use_json": True, "zebra": 1})
    done = services.run("db", "sync", "--config-file", config)
    [record] = [json.loads(line) for line in done.stderr.splitlines() if "zebra" in line]
    assert (record["level"], record["service"]) == ("WARNING", "db")


def test_taken_port_is_named(services):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = services.run("up", "--config-file", services.config(monitoring={"port": port}))
    assert done.returncode == 1
    assert f"[monitoring] cannot listen on 127.0.0.1, port {port}" in done.stderr


async def test_one_request_id_and_true_readiness_on_every_service(services, rabbitmq, postgresql):
    rabbitmq.start()
    postgresql.start()
    default = {"debug": True, "use_json": True, "state_path": services.folder / "state"}
    deployment = Deployment(
        *(services, rabbitmq.create_bus(), postgresql.create_database()),
        DEFAULT=default,
        monitoring=MONITORED,
        kilonova_api=API,
    )
    deployment.sync()
    own = {"host": "a", "compute_driver": "fake.FakeDriver"}
    config = services.config(DEFAULT=deployment.sections["DEFAULT"] | own, monitoring=MONITORED)
    agent = services.start("compute", "--config-file", config, wait=False)
    assert readiness(agent)["phase"] == "starting"  # it waits for a conductor
    control = [deployment.start(name, wait=False) for name in ("api", "conductor", "scheduler")]
    api, conductor, scheduler, _ = everyone = all_ready(*control, agent)
    wait_until(lambda: all(readiness(each)["ready"] for each in everyone))

    async with client_of(api) as admin:
        await log_in(admin, "admin", API["admin_password"])
        reply = await admin.post("/compute/v2.1/servers", json=server_body())
    request_id = reply.headers["X-OpenStack-Request-Id"]
    for process, name in zip(everyone, ("api", "conductor", "scheduler", "compute"), strict=True):
        lines = process.wait_for(request_id).splitlines()
        records = [json.loads(line) for line in lines if not line.startswith("ready")]
        assert {r["service"] for r in records if r["request_id"] == request_id} == {name}
        for secret in (API["admin_password"], admin.headers["X-Auth-Token"]):
            assert secret not in process.output()

    postgresql.stop()
    assert [readiness(each)["checks"]["database"] for each in control] == [False] * 3
    assert get(scheduler, "/healthz").status_code == 200
    assert metrics(scheduler)["feed_lag_seconds",] > 2
    wait_until(lambda: readiness(agent)["ready"])
    postgresql.start()
    wait_until(lambda: all(readiness(each)["ready"] for each in everyone))

    # Frozen, the broker keeps its connections open, which is harder to notice than its end.
    tree = psutil.Process(rabbitmq.process.pid)
    frozen = [tree, *tree.children(recursive=True)]
    try:
        for each in frozen:
            each.send_signal(SIGSTOP)
        assert [readiness(each)["checks"]["broker"] for each in everyone] == [False] * 4
        conductor.signal(SIGTERM)
        wait_until(lambda: get(conductor, "/healthz").json()["phase"] == "stopping")
        assert not readiness(conductor)["ready"]
    finally:
        for each in frozen:
            each.send_signal(SIGCONT)
    assert conductor.wait() == 0
    wait_until(lambda: all(readiness(each)["ready"] for each in (api, scheduler, agent)))


def test_sample_files_are_valid_and_take_ports_of_their_own(caplog):
    control = [["kilonova", name] for name in ("api", "conductor", "scheduler")]
    loaded = [
        load_settings([EXAMPLES / f"{name}.conf" for name in names])
        for names in (*control, ["compute"])
    ]
    assert (len({settings.monitoring.port for settings in loaded}), caplog.text) == (4, "")


@pytest.mark.parametrize("unit", ["kilonova@.service", "kilonova-compute.service"])
def test_systemd_accepts_the_sample_unit(unit, tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze was not found: install the package systemd")
    text = (EXAMPLES / unit).read_text()
    (tmp_path / unit).write_text(text.replace("/opt/kilonova/bin/kilonova", sys.executable))
    command = ["systemd-analyze", "verify", tmp_path / unit.replace("@", "@api")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "kilonova" in done.stdout + done.stderr) == (0, False), done.stderr
