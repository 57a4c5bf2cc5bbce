"""The stock client, through a real HAProxy that ends TLS."""

import ssl

import httpx
import pytest
import yaml
from kilonova.testing import HAProxy, MissingProgram, Services, free_port

from .stock_cli import OpenStack

pytest.importorskip("osc_placement")


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    """The API's port, and its clouds.yaml."""
    folder, port = tmp_path_factory.mktemp("haproxy"), free_port()
    with Services(folder) as services:
        config = services.config(
            kilonova_api={"placement_at_root": True},
            oslo_middleware={"enable_proxy_headers_parsing": True},
        )
        state = ["--state-dir", folder / "state"]
        services.start("up", "--hosts", 1, "--port", port, "--config-file", config, *state)
        yield port, yaml.safe_load((folder / "state/clouds.yaml").read_text())


@pytest.fixture(params=["", "/cloud"], ids=["root", "prefix"])
def proxy(request, cloud):
    try:
        haproxy = HAProxy(cloud[0], request.param)
    except MissingProgram as missing:
        pytest.skip(str(missing))
    with haproxy:
        yield haproxy


def test_client_follows_links_that_lead_back_through_the_proxy(cloud, proxy, tmp_path):
    auth = cloud[1]["clouds"]["kilonova"]["auth"] | {"auth_url": f"{proxy.url}/identity/v3"}
    entry = {"auth": auth, "cacert": str(proxy.ca_file), "placement_endpoint_override": proxy.url}
    (clouds := tmp_path / "clouds.yaml").write_text(yaml.safe_dump({"clouds": {"kilonova": entry}}))
    openstack = OpenStack(clouds)

    # This command reads the provider from the reply's Location.
    name = f"behind-{proxy.port}"
    assert openstack.json(f"resource provider create {name}")["name"] == name
    assert "m1.tiny" in openstack("flavor list")

    token = {"X-Auth-Token": openstack.json("token issue")["id"]}
    trust = ssl.create_default_context(cafile=proxy.ca_file)
    with httpx.Client(base_url=proxy.url, headers=token, verify=trust, trust_env=False) as http:
        created = http.post("/resource_providers", json={"name": f"{name}-2"})
        assert created.headers["Location"].startswith(f"{proxy.url}/resource_providers/")
        assert http.get("/").json()["versions"][0]["id"] == "v1.0"
