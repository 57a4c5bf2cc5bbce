"""The APIs on a real port, and on real databases."""

import re
import socket
import ssl
import stat
import sys
from pathlib import Path

import httpx
import pytest
import yaml
from kilonova.testing import all_ready
from kilonova.testing.certificates import make_certificates
from kilonova.testing.deployment import write_fleet
from kilonova.testing.process import Process
from kilonova.testing.waiting import eventually

from tests.functional.api.compute import build, call, get, pages, refusal, server_body
from tests.integration.deployments import Deployment
from tests.support.api import api_of, log_in
from tests.support.clouds import cloud_of, host


def up(services, *flags):
    return services.start("up", "--state-dir", services.folder / "state", "--port", 0, *flags)


def cloud_in(state):
    return yaml.safe_load((state / "clouds.yaml").read_text())["clouds"]["kilonova"]


def client_of(process, **options):
    url = re.search(r"^ready.* at (http[^,\s]+)", process.output(), re.MULTILINE)[1]
    return httpx.AsyncClient(base_url=url, trust_env=False, timeout=60, **options)


async def test_password_token_and_flavors_survive_a_restart(services):
    fleet = write_fleet(services.folder, [host("a")], flavors={"own": {"resources": {"VCPU": 3}}})
    first, state = up(services, "--fleet", fleet), services.folder / "state"
    assert stat.S_IMODE((state / "clouds.yaml").stat().st_mode) == 0o600
    password = cloud_in(state)["auth"]["password"]
    async with client_of(first) as before:
        assert before.base_url.host == "127.0.0.1"
        await log_in(before, "admin", password)
        assert first.stop() == 0  # an idle connection does not hold it up

    second = up(services, "--only", "api,scheduler")
    async with client_of(second, headers=before.headers) as after:
        assert {f["name"]: f["vcpus"] for f in await get(after, "/flavors/detail")}["own"] == 3
    assert cloud_in(state)["auth"]["password"] == password
    assert password not in first.output() + second.output()


def test_taken_port_is_reported_before_anything_is_stored(services):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = services.run("up", "--state-dir", services.folder / "state", "--port", port)
    assert (done.returncode, f"port {port} on 127.0.0.1 is taken" in done.stderr) == (1, True)
    assert not (services.folder / "state" / "kilonova.db").exists()


async def test_tls_is_served_and_written_to_clouds_yaml(services):
    make_certificates(folder := services.folder)
    files = {"cert_file": "server.pem", "key_file": "server.key", "ca_file": "ca.pem"}
    config = services.config(kilonova_api={key: folder / name for key, name in files.items()})
    process = up(services, "--hosts", 0, "--config-file", config)
    cloud = cloud_in(folder / "state")
    trust = ssl.create_default_context(cafile=cloud["cacert"])
    async with client_of(process, verify=trust) as client:
        link = (await client.get(cloud["auth"]["auth_url"])).json()["version"]["links"][0]
    assert link["href"].startswith("https://127.0.0.1:")

    keyless = services.config(kilonova_api={"cert_file": folder / "server.pem"})
    done = services.run("up", "--state-dir", folder / "other", "--config-file", keyless)
    assert (done.returncode, "key_file" in done.stderr) == (1, True)


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
async def test_api_processes_share_their_tokens_and_servers(services, transport_url, database_url):
    state = services.folder / "api"
    deployment = Deployment(
        services,
        transport_url,
        database_url,
        DEFAULT={"state_path": state},
        kilonova_api={"port": 0, "admin_password": "chosen"},
    )
    deployment.up([host("a")], "conductor,scheduler,compute")
    first, second = all_ready(*(deployment.start("api", wait=False) for _ in range(2)))
    async with client_of(first) as one:
        await log_in(one, "admin", "chosen")
        uuid = (await call(one, "POST", "/servers", server_body()))["server"]["id"]
    async with client_of(second, headers=one.headers) as other:
        await eventually(lambda: get(other, f"/servers?status=ACTIVE&uuid={uuid}"))


async def test_every_query_runs_on_every_database(tmp_path, database_url):
    starting = cloud_of(tmp_path, host("a"), host("b"), database={"connection": database_url})
    async with starting as cloud, api_of(cloud) as api:
        admin = api.admin
        made = await call(admin, "POST", "/os-aggregates", {"aggregate": {"name": "стойка 🚀"}})
        action = f"/os-aggregates/{made['aggregate']['id']}/action"
        await call(admin, "POST", action, {"add_host": {"host": "a"}})
        await call(
            admin, "POST", action, {"set_metadata": {"metadata": {"availability_zone": "z"}}}
        )
        for name in ("50%_", "50/🚀"):
            await build(api, name=name, availability_zone="z", hypervisor_hostname="a")
        assert len(await pages(admin, "/servers/detail?limit=1&host=a", "servers")) == 3
        assert len(await get(admin, "/servers?name=0%25_")) == 1
        assert len(await get(admin, "/servers?name=/&changes-since=0001-01-01T00:00:00")) == 1
        assert len(await pages(api.member, "/flavors?limit=2", "flavors")) == 3
        assert await get(admin, "/os-server-groups?offset=2147483648") == []
        assert (await get(admin, "/os-hypervisors/statistics", "2.1"))["running_vms"] == 2
        for collection in ("servers", "flavors", "os-server-groups"):
            await refusal(admin, "GET", f"/{collection}/{'🚀' * 300}", status=404)
        await refusal(admin, "GET", "/os-hypervisors/7", status=404, version="2.1")
        assert len((await api.member.get("/image/v2/images?name=cirros")).json()["images"]) == 1
        busy, idle = await get(admin, "/os-services?binary=nova-compute")
        await refusal(admin, "DELETE", f"/os-services/{busy['id']}", status=409)
        await call(admin, "DELETE", f"/os-services/{idle['id']}")


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_generated_requests_never_cause_a_server_error(services):
    """schemathesis, seeded, on every operation of the OpenAPI document."""
    process = up(services, "--hosts", 2)
    async with client_of(process) as client:
        await log_in(client, "admin", cloud_in(services.folder / "state")["auth"]["password"])
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{client.base_url}/openapi.json"),
        *("--header", f"X-Auth-Token: {client.headers['X-Auth-Token']}"),
        *("--checks", "not_a_server_error", "--phases", "fuzzing", "--mode", "all"),
        *("--seed", 1, "--max-examples", 5, "--generation-database", "none"),
        *("--suppress-health-check", "all", "--max-redirects", 0, "--no-color"),
    ]
    fuzzer = Process(command, services.folder / "schemathesis.log", {"NO_PROXY": "*"})
    services.processes.append(fuzzer)
    assert fuzzer.wait(500) == 0, fuzzer.output()
    assert int(re.search(r"Tested: (\d+)", fuzzer.output())[1]) > 100
    assert "Traceback" not in process.output()
