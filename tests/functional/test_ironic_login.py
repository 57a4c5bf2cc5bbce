"""How the ironic driver logs in, against a stand-in for Keystone and ironic."""

import contextlib
import json
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from kilonova.compute.drivers.ironic import IronicDriver
from kilonova.objects.errors import KilonovaError, Unavailable
from kilonova.settings import SettingsError

from tests.support.clouds import settings_for

PASSWORD = {
    "auth_type": "password",
    "auth_url": "http://keystone.test/",
    "username": "nova",
    "password": "hush",
    "project_name": "service",
}


class Keystone:
    """Gives a token for the password "hush", unless ``fault`` has another reply or an error."""

    def __init__(self):
        self.lifetime, self.fault, self.logins, self.tokens = 3600, None, [], []

    def __call__(self, request):
        login = json.loads(request.content)["auth"]
        self.logins.append(login)
        if isinstance(self.fault, Exception):
            raise self.fault
        if self.fault:
            return httpx.Response(self.fault[0], json=self.fault[1])
        if login["identity"]["password"]["user"]["password"] != "hush":
            return httpx.Response(401)
        self.tokens.append(f"token-{len(self.tokens)}")
        endpoints = [
            {"url": f"http://{interface}.{region}.test", "interface": interface, "region": region}
            for region in ("east", "west")
            for interface in ("public", "internal")
        ]
        token = {
            "expires_at": (datetime.now(UTC) + timedelta(seconds=self.lifetime)).isoformat(),
            "methods": ["password"],
            "catalog": [{"type": "baremetal", "endpoints": endpoints}],
        }
        headers = {"X-Subject-Token": self.tokens[-1]}
        return httpx.Response(201, json={"token": token}, headers=headers)


class Ironic:
    def __init__(self):
        self.revoked, self.requests = set(), []

    def __call__(self, request):
        self.requests.append(request)
        revoked = request.headers.get("X-Auth-Token") in self.revoked
        return httpx.Response(401 if revoked else 200, json={"nodes": []})


@pytest.fixture
def keystone():
    return Keystone()


@pytest.fixture
def ironic():
    return Ironic()


@pytest.fixture
async def connect(tmp_path, keystone, ironic):
    def answer(request):
        is_login = request.url == "http://keystone.test/v3/auth/tokens"
        return keystone(request) if is_login else ironic(request)

    def connect(**options):
        settings = settings_for(tmp_path, ironic=PASSWORD | options)
        return stack.enter_async_context(IronicDriver(settings, httpx.MockTransport(answer)))

    async with contextlib.AsyncExitStack() as stack:
        yield connect


async def test_a_token_is_kept_until_it_is_rejected(connect, keystone, ironic):
    driver = await connect(region_name="west")
    await driver.list_guests()
    await driver.list_guests()
    assert keystone.tokens == ["token-0"]
    ironic.revoked.add("token-0")
    await driver.list_guests()
    assert ironic.requests[-1].headers["X-Auth-Token"] == "token-1"
    assert ironic.requests[-1].url.host == "internal.west.test"


async def test_a_token_is_replaced_before_it_expires(connect, keystone, ironic):
    keystone.lifetime = 30
    driver = await connect()
    await driver.list_guests()
    await driver.list_guests()
    assert [each.headers["X-Auth-Token"] for each in ironic.requests] == ["token-0", "token-1"]


@pytest.mark.parametrize(
    ("options", "scope"),
    [
        ({}, {"project": {"name": "service", "domain": {"id": "default"}}}),
        ({"project_domain_name": "d"}, {"project": {"name": "service", "domain": {"name": "d"}}}),
        ({"project_id": "p"}, {"project": {"id": "p"}}),
        ({"system_scope": "all"}, {"system": {"all": True}}),
    ],
)
async def test_the_login_has_the_configured_scope(connect, keystone, options, scope):
    await (await connect(**options)).list_guests()
    assert [login["scope"] for login in keystone.logins] == [scope]


async def test_a_wrong_password_is_explained_and_not_shown(connect):
    driver = await connect(password="wrong-secret")
    with pytest.raises(KilonovaError, match="refused the login") as refusal:
        await driver.list_guests()
    assert "wrong-secret" not in str(refusal.value)


async def test_a_region_that_the_catalog_lacks_is_explained(connect):
    with pytest.raises(KilonovaError, match="no baremetal endpoint"):
        await (await connect(region_name="north")).list_guests()


@pytest.mark.parametrize("fault", [(503, {}), (429, {}), (200, {}), (201, {"token": {}})])
async def test_a_keystone_that_gives_no_token_is_an_outage(connect, keystone, fault):
    keystone.fault = fault
    with pytest.raises(Unavailable, match="with no token"):
        await (await connect()).list_guests()


async def test_a_keystone_that_is_down_is_an_outage(connect, keystone):
    keystone.fault = httpx.ConnectError("refused")
    with pytest.raises(Unavailable, match="Cannot reach Keystone"):
        await (await connect()).list_guests()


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
