"""The links of an API behind a proxy, and Placement at the root."""

import pytest

from tests.support.api import URL
from tests.support.clouds import new_uuid

PARSING = {"oslo_middleware": {"enable_proxy_headers_parsing": True}}
TLS = {"X-Forwarded-Proto": "https"}


async def placement_url(client, prefix="/placement", headers=None):
    """Return Placement's URL, as the Location of a new provider has it."""
    uuid = new_uuid()
    body = {"name": uuid, "uuid": uuid}
    reply = await client.post(f"{prefix}/resource_providers", json=body, headers=headers)
    return reply.headers["Location"].removesuffix(f"/resource_providers/{uuid}")


async def test_links_follow_the_proxys_headers(serve):
    api = await serve(**PARSING)
    for headers, url in (
        ({}, URL),
        (TLS, "https://kilonova.test"),
        ({"X-Forwarded-Host": "[::1]:8780, inner"}, "http://[::1]:8780"),
        ({"X-Forwarded-Prefix": "/placement/"}, f"{URL}/placement"),
        (TLS | {"Forwarded": 'for=a; Host="lb:80", proto=https'}, "http://lb:80"),
        ({"Forwarded": "proto=HTTPS", "X-Forwarded-Prefix": "/a/b"}, "https://kilonova.test/a/b"),
    ):
        assert await placement_url(api.admin, headers=headers) == f"{url}/placement"
        versions = await api.anonymous.get("/compute/v2.1", headers=headers)
        assert versions.json()["version"]["links"][0]["href"] == f"{url}/compute/v2.1/"


async def test_header_that_is_no_part_of_a_url_is_refused_before_anything_changes(serve):
    api, path = await serve(**PARSING), "/placement/resource_providers"
    for part, value in (("proto", "ftp"), ("host", 'a"b'), ("host", "a/b"), ("prefix", "//a")):
        headers = {f"X-Forwarded-{part}": value}
        reply = await api.admin.post(path, json={"name": "a"}, headers=headers)
        assert (reply.status_code, f"forwarded {part}" in reply.text) == (400, True)
    assert (await api.admin.get(path)).json() == {"resource_providers": []}


@pytest.mark.parametrize(
    ("sections", "url"),
    [({}, URL), (PARSING | {"kilonova_api": {"public_url": "http://fixed/"}}, "http://fixed")],
)
async def test_headers_count_only_on_request_and_without_a_public_url(serve, sections, url):
    api = await serve(**sections)
    assert await placement_url(api.admin, headers=TLS) == f"{url}/placement"
    assert (await api.admin.get("/resource_providers")).status_code == 404


async def test_placement_at_the_root_leaves_the_rest_where_it_is(serve):
    api = await serve(kilonova_api={"placement_at_root": True})
    assert await placement_url(api.admin, "") == URL
    assert await placement_url(api.admin) == f"{URL}/placement"
    assert (await api.anonymous.get("/")).json()["versions"][0]["max_version"] == "1.39"
    assert (await api.anonymous.get("/resource_providers")).json()["errors"][0]["status"] == 401
    assert (await api.member.get("/resource_providers")).status_code == 403
    assert (await api.admin.get("/nothing")).json()["errors"][0]["status"] == 404
    page = await api.anonymous.get("/", headers={"Accept": "text/html"})
    assert page.headers["Content-Type"].startswith("text/html")
    for path in ("/docs", "/compute/v2.1/flavors"):
        assert (await api.admin.get(path)).status_code == 200
