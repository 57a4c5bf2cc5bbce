"""The APIs behind a real Keystone, and Placement's policy beside stock Placement's."""

import asyncio
import contextlib
import logging
import signal
import time

import httpx
import psutil
import pytest
from kilonova.api import placement
from kilonova.api.app import open_app
from kilonova.api.common.backend import Backend
from kilonova.api.identity.tokens import Tokens
from kilonova.api.placement import rules
from kilonova.rpc import open_transport
from kilonova.settings import Settings, SettingsError
from kilonova.store import open_store
from kilonova.testing import eventually, free_port

from tests.support.api import URL, at, login_body
from tests.support.clouds import new_uuid, settings_for

from .keystone import Keystone
from .stock_placement import StockPlacement

pytest.importorskip("keystone")

PROVIDERS = "/placement/resource_providers"
PUBLIC = "https://keystone.example.org:5000"
POLICY = """
admin_or_service_api: role:admin or rule:members
members: role:member and user_domain_id:default and project_id:%(project_id)s
placement:traits:list: service_roles:service
placement:resource_classes:list: "@"
placement:resource_providers:delete: "!"
placement:resource_providers:inventories:update: not role:admin and project_domain_id:default
"""


@pytest.fixture(scope="module")
def keystone():
    with Keystone() as keystone:
        keystone.login = keystone.add_user("placement", "service", "service")
        keystone.tokens = {
            "admin": keystone.token("admin", "admin"),
            "service": keystone.token("placement", "service"),
            "system": keystone.token("admin", system={"all": True}),
            "unscoped": keystone.token("admin"),
        }
        for role in ("member", "reader", "other"):
            keystone.add_user(role, "research", role)
            keystone.tokens[role] = keystone.token(role, "research")
        yield keystone


class Api:
    """Our APIs in this process, on a clock that a test can put forward."""

    skew = 0

    async def send(self, token, path=PROVIDERS, method="GET", service=None, **more):
        headers = {"X-Auth-Token": token, **at("placement 1.39")}
        headers |= {"X-Service-Token": service} if service else {}
        return await self.http.request(method, path, headers=headers, **more)

    async def status(self, *request, **more):
        return (await self.send(*request, **more)).status_code


@pytest.fixture
async def serve(keystone, tmp_path):
    async def start(oslo_policy=None, **options):
        api, section = Api(), keystone.login | {"www_authenticate_uri": PUBLIC} | options
        settings = settings_for(tmp_path, keystone_authtoken=section, oslo_policy=oslo_policy or {})
        store = open_store(settings, migrate=True, clock=lambda: time.time() + api.skew)
        api.backend = Backend.of(
            settings, await enter(store), await enter(open_transport(settings))
        )
        transport = httpx.ASGITransport(await enter(open_app(api.backend)))
        api.http = await enter(httpx.AsyncClient(transport=transport, base_url=URL))
        return api

    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        yield start


def revoke(keystone, token):
    keystone.ask("DELETE", "/auth/tokens", **{"X-Subject-Token": token})


@contextlib.asynccontextmanager
async def stock_api(keystone, **sections):
    login = keystone.login | {"service_token_roles_required": False}  # our default
    with StockPlacement(keystone_authtoken=login, **sections) as stock:
        async with httpx.AsyncClient(base_url=stock.url, trust_env=False, timeout=60) as http:
            reference = Api()
            reference.http = http
            yield reference


def every_route():
    names = {"uuid": new_uuid(), "consumer_uuid": new_uuid(), "name": "VCPU"}
    return [
        (method, route.path.format(**names))
        for route in placement.API.router.routes
        for method in route.methods
    ]


async def test_each_role_is_let_in_and_refused_where_stock_placement_does(keystone, serve):
    own, other = (keystone.id_of("project", name) for name in ("research", "service"))
    routes = every_route()
    for projects in ([own], [other], [own, other], [other, own]):
        routes.append(("GET", "/usages?" + "&".join(f"project_id={each}" for each in projects)))
    assert len(routes) > 35

    ours, theirs, api = {}, {}, await serve()
    async with stock_api(keystone) as reference:
        for who, token in (keystone.tokens | {"nobody": "wrong"}).items():
            for method, path in routes:
                key, body = (who, method, path), {} if method in ("PUT", "POST") else None
                ours[key] = await api.status(token, f"/placement{path}", method, json=body)
                theirs[key] = await reference.status(token, path, method, json=body)
    assert ours == theirs
    assert [ours[who, "POST", "/reshaper"] for who in ("admin", "service")] == [403, 400]
    assert ours["reader", "GET", f"/usages?project_id={own}"] == 200


def test_rules_have_stock_placements_names_defaults_and_routes():
    from placement import policies

    stock = list(policies.list_rules())
    assert {rule.name: rule.check_str for rule in stock} == rules.DEFAULTS
    assert {
        f"{each['method']} {each['path']}".replace("{resource_class}", "{name}"): rule.name
        for rule in stock
        for each in getattr(rule, "operations", ())
    } == rules.RULE_OF_ROUTE


async def test_policy_file_and_service_tokens_work_as_in_stock_placement(keystone, serve, tmp_path):
    (file := tmp_path / "policy.yaml").write_text(POLICY)
    options, tokens = {"policy_file": file, "enforce_new_defaults": False}, keystone.tokens
    senders = [(who, None) for who in ("admin", "member", "other", "unscoped")]
    senders += [("other", "service"), ("other", "reader"), ("admin", "nobody")]

    ours, theirs, api = {}, {}, await serve(options | {"policy_file": str(file)})
    async with stock_api(keystone, oslo_policy=options) as reference:
        for who, service in senders:
            for method, path in every_route():
                key = who, service, method, path
                more = {"json": {} if method in ("PUT", "POST") else None}
                more["service"] = service and tokens.get(service, "wrong")
                ours[key] = await api.status(tokens[who], f"/placement{path}", method, **more)
                theirs[key] = await reference.status(tokens[who], path, method, **more)
    assert ours == theirs
    assert ours["admin", None, "POST", "/reshaper"] == 400  # let in, with an empty body
    traits = [ours["other", service, "GET", "/traits"] for service in (None, "reader", "service")]
    assert traits == [403, 403, 200]
    assert ours["admin", "nobody", "GET", "/traits"] == 401
    assert await (await serve({"enforce_scope": False})).status(tokens["system"]) == 200


async def test_service_token_stands_in_for_an_expired_token_but_not_a_revoked_one(keystone, serve):
    api, strict = await serve(token_cache_time=-1), await serve(service_token_roles_required=True)
    admin, service, member = (keystone.tokens[who] for who in ("admin", "service", "member"))
    expired = keystone.expired(keystone.token("admin", "admin"))
    statuses = [await api.status(expired, service=each) for each in (None, member, service)]
    assert statuses == [401, 401, 200]
    assert [await each.status(admin, service=member) for each in (api, strict)] == [200, 401]
    assert await strict.status(admin, service=service) == 200
    assert await api.status(member, service=service) == 403  # it lends none of its roles

    revoke(keystone, revoked := keystone.token("admin", "admin"))
    assert await api.status(revoked, service=service) == 401


async def test_other_apis_go_by_the_roles_in_a_project(keystone, serve):
    api, groups = await serve(), "/compute/v2.1/os-server-groups"
    group = {"server_group": {"name": "web", "policies": ["affinity"]}}
    seen = {
        who: [
            await api.status(token, groups),
            await api.status(token, groups, "POST", json=group),
            await api.status(token, "/image/v2/images"),
            await api.status(token, "/compute/v2.1/os-hypervisors"),
            await api.status(token, "/baremetal/v1/nodes"),
        ]
        for who, token in keystone.tokens.items()
    }
    assert seen == {
        "admin": [200, 200, 200, 200, 200],
        "member": [200, 200, 200, 403, 403],
        "reader": [200, 403, 200, 403, 403],
        **{who: [403] * 5 for who in ("service", "other", "system", "unscoped")},
    }
    (listed,) = (await api.send(keystone.tokens["reader"], groups)).json()["server_groups"]
    assert listed["name"] == "web"  # the member's, and not the admin's


async def test_token_is_trusted_until_the_cache_time_or_its_expiry(keystone, serve):
    brief, long, uncached = [await serve(token_cache_time=n) for n in (100, 10**6, -1)]
    token = keystone.token("admin", "admin")
    assert [await api.status(token) for api in (brief, long, uncached)] == [200, 200, 200]
    revoke(keystone, token)
    assert [await api.status(token) for api in (brief, long, uncached)] == [200, 200, 401]
    brief.skew = long.skew = 101
    assert [await api.status(token) for api in (brief, long)] == [401, 200]
    long.skew = 3601
    assert [await long.status(each) for each in (token, keystone.tokens["admin"])] == [401, 401]


async def test_bad_tokens_get_401_and_no_secret_is_logged(keystone, serve, caplog):
    api = await serve()
    built_in, _ = (await Tokens.load(api.backend)).issue(Settings().kilonova_api.accounts[0])
    access = [{"service": "compute", "method": "GET", "path": "/v2.1/servers"}]
    path = f"/users/{keystone.id_of('user', 'admin')}/application_credentials"
    made = keystone.ask(
        "POST", path, {"application_credential": {"name": "a", "access_rules": access}}
    )
    secret = {key: made["application_credential"][key] for key in ("id", "secret")}
    identity = {"methods": ["application_credential"], "application_credential": secret}
    narrow = keystone.log_in({"identity": identity})

    caplog.set_level(logging.DEBUG)
    good = keystone.tokens["admin"]
    for token in ("", "admin", good[:-9], "x" * 9000, "é".encode(), built_in, narrow):
        reply = await api.send(token)
        assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (
            401,
            f'Keystone uri="{PUBLIC}"',
        )
    assert await api.status(good) == 200

    locked_out = await serve(password="hunter2")
    assert await locked_out.status(good) == 503
    assert "refuses the login in [keystone_authtoken]" in caplog.text
    login = login_body("admin", keystone.password, "admin")
    login["auth"]["scope"]["project"]["domain"] = {"name": "Default"}
    assert await api.status("", "/identity/v3/auth/tokens", "POST", json=login) == 201
    for private in (good[:40], keystone.password, "hunter2", "gAAAA"):
        assert private not in caplog.text


async def test_service_user_logs_in_again_and_may_be_an_application_credential(keystone, serve):
    login = keystone.add_user("second", "service", "service")
    api, user = await serve(**login, token_cache_time=-1), keystone.id_of("user", "second")
    assert await api.status(keystone.tokens["admin"]) == 200
    for enabled, status in ((False, 503), (True, 200)):  # which revokes its token
        keystone.ask("PATCH", f"/users/{user}", {"user": {"enabled": enabled}})
        await eventually(lambda status=status: _is(api.status(keystone.tokens["admin"]), status))

    path = f"/users/{keystone.id_of('user', 'admin')}/application_credentials"
    made = keystone.ask("POST", path, {"application_credential": {"name": "b"}})
    secret = {
        f"application_credential_{k}": made["application_credential"][k] for k in ("id", "secret")
    }
    api = await serve(auth_type="v3applicationcredential", password=None, **secret)
    assert await api.status(keystone.tokens["service"]) == 200


async def _is(status, expected):
    return await status == expected


async def test_without_keystone_new_tokens_get_503_and_cached_ones_are_served(keystone, serve):
    known, new = keystone.tokens["admin"], keystone.tokens["service"]
    assert await (await serve(auth_url=f"http://127.0.0.1:{free_port()}")).status(known) == 503

    api = await serve(http_connect_timeout=3)
    assert await api.status(known) == 200
    (worker,) = psutil.Process(keystone.process.pid).children()
    worker.send_signal(signal.SIGSTOP)
    try:
        waiting = asyncio.create_task(api.status(new))
        assert await api.status(known) == 200
        assert not waiting.done()
        assert await waiting == 503
    finally:
        worker.send_signal(signal.SIGCONT)
    assert await api.status(new) == 200


def test_command_passes_logins_on_so_that_the_questions_work(keystone, services):
    config = services.config(
        keystone_authtoken=keystone.login | {"memcached_servers": "cache:11211"},
        kilonova_api={"admin_password": "built-in"},
    )
    state, port = services.folder / "state", free_port()
    up = services.start("up", "--config-file", config, "--state-dir", state, "--port", port)
    assert not (state / "clouds.yaml").exists()
    assert "Ignoring unknown" not in up.output()

    login = {
        "auth_url": f"http://127.0.0.1:{port}/identity/v3",
        "username": "admin",
        "project_name": "admin",
    }
    env = {f"OS_{name.upper()}": value for name, value in (keystone.login | login).items()}
    assert "host00000" in services.run("tree", env=env).stdout
    built_in = login_body("admin", "built-in")
    refused = httpx.post(f"{login['auth_url']}/auth/tokens", json=built_in, trust_env=False)
    assert (refused.status_code, "Keystone refuses" in refused.text) == (401, True)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"auth_url": "https://user:hunter2@keystone"}, "auth_url must be a URL"),
        ({"www_authenticate_uri": 'https://a/"b'}, "www_authenticate_uri must be a URL"),
        ({"auth_type": "v3oidcpassword"}, "auth_type must be"),
        ({"auth_url": None, "auth_section": "other"}, "auth_section is not supported"),
        ({"password": None}, "needs a username and a password"),
        ({"cafile": "/no/such.pem"}, "does not exist"),
    ],
)
async def test_mistake_in_the_section_stops_the_api(serve, options, reason):
    with pytest.raises(SettingsError, match=reason) as raised:
        await serve(**options)
    assert "hunter2" not in str(raised.value)
