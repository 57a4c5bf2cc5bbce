"""Every route of every API, as the application has them."""

import re

from fastapi.routing import iter_route_contexts
from kilonova.store import schema

from tests.support.api import at
from tests.support.clouds import host, new_uuid

LATEST = at("compute latest, placement latest, baremetal latest")
PUBLIC = {
    *("/", "/docs", "/openapi.json", "/identity", "/identity/v3", "/identity/v3/auth/tokens"),
    *("/compute", "/compute/v2.1", "/image", "/placement", "/baremetal", "/baremetal/v1"),
}
FOR_MEMBERS = re.compile(
    r"GET /identity/.*|\w+ /image/.*|\w+ /compute/v2.1/(servers|os-server-groups|os-keypairs)\b.*"
    r"|GET /compute/v2.1/(os-availability-zone|flavors(?!.*access).*)"
    r"|GET /compute/v2.1/(limits|images.*|os-quota-sets/.*/defaults)"
    r"|GET /dashboard/.*"  # static files, which hold no data
)


def routes(api):
    found = [
        (method, re.sub(r"{[^}]*}", new_uuid(), route.path))
        for route in iter_route_contexts(api.app.routes)
        for method in sorted(route.methods)
        if route.path.rstrip("/") not in PUBLIC | {""}
    ]
    assert {path.split("/")[1] for _, path in found} >= {"compute", "placement", "baremetal"}
    return found


def is_own_error(reply):
    body, api = reply.json(), reply.request.url.path.split("/")[1]
    if api == "compute":
        return next(iter(body.values()))["code"] == reply.status_code
    keys = {"placement": "errors", "baremetal": "error_message", "image": "message"}
    return keys.get(api, "error") in body


async def everything(cloud):
    lasting = schema.metadata.tables.keys() - {"services"}
    return [await cloud.rows(schema.metadata.tables[name].select()) for name in sorted(lasting)]


async def test_every_route_but_discovery_and_login_needs_a_token(serve):
    api = await serve(only=[])
    for method, path in routes(api):
        for token in ({}, {"X-Auth-Token": "admin"}):
            reply = await api.anonymous.request(method, path, json={}, headers=LATEST | token)
            assert reply.status_code == 401, (method, path)
            assert method == "HEAD" or is_own_error(reply)
    for path in PUBLIC - {"/identity/v3/auth/tokens"}:
        assert (await api.anonymous.get(path)).status_code < 400, path


async def test_member_reaches_no_host_provider_or_node(serve):
    api = await serve(host("secret-host"), only=[])
    for method, path in routes(api):
        reply = await api.member.request(method, path, json={}, headers=LATEST)
        assert "secret-host" not in reply.text
        if not FOR_MEMBERS.fullmatch(f"{method} {path}"):
            assert reply.status_code == 403, (method, path)


async def test_bad_body_gets_the_apis_own_error_and_stores_nothing(serve):
    api = await serve(host("a"), only=[])
    before = await everything(api.cloud)
    headers = LATEST | {"Content-Type": "application/json"}
    changing = [(m, p) for m, p in routes(api) if m in ("POST", "PUT", "PATCH")]
    for body in (
        b'{"name": ',
        b"7",
        b'{"unheard_of": [1e999]}',
        b'{"name": ' + b"9" * 5000 + b"}",
        b'{"name": "a\\u0000b"}',
        b'{"name": "\\ud800"}',
        b'{"name": "\xff"}',
        b"[" * 100_000,
    ):
        for method, path in changing:
            reply = await api.admin.request(method, path, content=body, headers=headers)
            assert 400 <= reply.status_code < 500, (method, path, body[:30], reply.text)
            assert is_own_error(reply)
    assert await everything(api.cloud) == before


async def test_escaped_backslash_and_surrogate_pair_are_ordinary_text(serve):
    api = await serve(only=[])
    reply = await api.admin.post(
        "/image/v2/images",
        content=rb'{"name": "\\u0000 \ud83d\ude80"}',
        headers={"Content-Type": "application/json"},
    )
    assert reply.json()["name"] == "\\u0000 🚀"


async def test_body_past_the_limit_is_refused_even_without_a_length(serve):
    api = await serve(only=[], kilonova_api={"max_request_body_size": 1000})

    async def endless():
        while True:
            yield b" " * 100

    reply = await api.anonymous.post("/identity/v3/auth/tokens", content=endless())
    assert (reply.status_code, "1000 bytes" in reply.text) == (413, True)


async def test_unknown_route_method_and_version_get_the_apis_own_error(serve):
    api = await serve(only=[])
    for prefix in ("", "/identity", "/compute/v2.1", "/image", "/placement", "/baremetal/v1"):
        for method, path, status in [("GET", "/x", 404), ("PUT", "/", 405), ("GET", "/%00", 400)]:
            reply = await api.admin.request(method, prefix + path)
            assert (reply.status_code, is_own_error(reply)) == (status, True), (prefix, path)
    for version, status in (("2.97", 406), ("2.0", 406), ("two", 400), ("2." + "9" * 5000, 400)):
        reply = await api.admin.get("/compute/v2.1/flavors", headers=at(f"compute {version}"))
        assert (reply.status_code, is_own_error(reply)) == (status, True)
    legacy = {"X-OpenStack-Nova-API-Version": "2.60"}
    reply = await api.admin.get("/compute/v2.1/flavors", headers=legacy)
    assert reply.headers["OpenStack-API-Version"] == "compute 2.60"
