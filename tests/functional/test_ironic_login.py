"""How the ironic driver logs in, against a stand-in for Keystone and ironic."""

import contextlib
import json
import socket
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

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


class Keystone(HTTPServer):
    """Gives a token for the password "hush", unless ``fault`` has another status and body."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), KeystoneHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.lifetime, self.fault, self.logins, self.tokens = 3600, None, [], []

    def answer(self, login):
        self.logins.append(login)
        if self.fault:
            return *self.fault, {}
        if login["identity"]["password"]["user"]["password"] != "hush":
            return 401, {}, {}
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
        return 201, {"token": token}, {"X-Subject-Token": self.tokens[-1]}


class KeystoneHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        known = self.path == "/v3/auth/tokens"
        status, body, headers = self.server.answer(request["auth"]) if known else (404, {}, {})
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


class Ironic:
    def __init__(self):
        self.revoked, self.requests = set(), []

    def __call__(self, request):
        self.requests.append(request)
        revoked = request.headers.get("X-Auth-Token") in self.revoked
        return httpx.Response(401 if revoked else 200, json={"nodes": []})


@pytest.fixture
def keystone():
    with Keystone() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def ironic():
    return Ironic()


@pytest.fixture
async def connect(tmp_path, keystone, ironic):
    def connect(**options):
        settings = settings_for(tmp_path, ironic=PASSWORD | {"auth_url": keystone.url} | options)
        return stack.enter_async_context(IronicDriver(settings, httpx.MockTransport(ironic)))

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


async def test_a_keystone_that_is_down_is_an_outage(connect):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        driver = await connect(auth_url=f"http://127.0.0.1:{unanswered.getsockname()[1]}")
        with pytest.raises(Unavailable, match="Cannot reach Keystone"):
            await driver.list_guests()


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
