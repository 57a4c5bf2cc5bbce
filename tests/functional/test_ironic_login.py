"""How the ironic driver logs in, against a stand-in for Keystone and ironic."""

import contextlib
import json
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from kilonova.compute.drivers.ironic import IronicDriver
from kilonova.objects.errors import KilonovaError
from kilonova.settings import SettingsError

from tests.support.clouds import settings_for

PASSWORD = {
    "auth_type": "password",
    "auth_url": "http://keystone.test/",
    "username": "nova",
    "password": "hush",
    "project_name": "service",
}


class Servers:
    def __init__(self, lifetime=3600):
        self.lifetime, self.tokens, self.revoked, self.requests = lifetime, [], set(), []

    def __call__(self, request):
        if request.url != "http://keystone.test/v3/auth/tokens":
            self.requests.append(request)
            revoked = request.headers.get("X-Auth-Token") in self.revoked
            return httpx.Response(401 if revoked else 200, json={"nodes": []})
        if (
            json.loads(request.content)["auth"]["identity"]["password"]["user"]["password"]
            != "hush"
        ):
            return httpx.Response(401)
        self.tokens.append(f"token-{len(self.tokens)}")
        endpoints = [
            {"url": f"http://{interface}.{region}.test", "interface": interface, "region": region}
            for region in ("east", "west")
            for interface in ("public", "internal")
        ]
        token = {
            "expires_at": (datetime.now(UTC) + timedelta(seconds=self.lifetime)).isoformat(),
            "catalog": [{"type": "baremetal", "endpoints": endpoints}],
        }
        headers = {"X-Subject-Token": self.tokens[-1]}
        return httpx.Response(201, json={"token": token}, headers=headers)


@pytest.fixture
async def connect(tmp_path):
    async with contextlib.AsyncExitStack() as stack:
        yield lambda servers, **options: stack.enter_async_context(
            IronicDriver(settings_for(tmp_path, ironic=options), httpx.MockTransport(servers))
        )


async def test_a_token_is_kept_until_it_is_rejected(connect):
    driver = await connect(servers := Servers(), **PASSWORD, region_name="west")
    await driver.list_guests()
    await driver.list_guests()
    assert servers.tokens == ["token-0"]
    servers.revoked.add("token-0")
    await driver.list_guests()
    assert servers.requests[-1].headers["X-Auth-Token"] == "token-1"
    assert servers.requests[-1].url.host == "internal.west.test"


async def test_a_token_is_replaced_before_it_expires(connect):
    driver = await connect(servers := Servers(lifetime=30), **PASSWORD)
    await driver.list_guests()
    await driver.list_guests()
    assert [each.headers["X-Auth-Token"] for each in servers.requests] == ["token-0", "token-1"]


async def test_a_wrong_password_is_explained_and_not_shown(connect):
    driver = await connect(Servers(), **PASSWORD | {"password": "wrong-secret"})
    with pytest.raises(KilonovaError, match="refused the login") as refusal:
        await driver.list_guests()
    assert "wrong-secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({}, "endpoint_override"),
        ({"endpoint_override": "ironic:6385"}, "endpoint_override"),
        ({"endpoint_override": "http://me:hush@ironic.test"}, "endpoint_override"),
        ({"auth_type": "kerberos"}, "auth_type"),
        ({"auth_type": "http_basic", "username": "nova"}, "password"),
        (PASSWORD | {"auth_url": None}, "auth_url"),
        (PASSWORD | {"cafile": "absent.pem"}, "cafile"),
    ],
)
def test_unusable_options_stop_the_agent_at_its_start(tmp_path, options, named):
    with pytest.raises(SettingsError, match=named) as refusal:
        IronicDriver(settings_for(tmp_path, ironic=options))
    assert "hush" not in str(refusal.value)
