"""Bad input to the Placement API gets a 4xx, and stores nothing."""

import copy
import json

import pytest

from tests.placement.operators import LATEST, Operator, holding
from tests.support.clouds import host, new_uuid

# Fixed, because they are in the names of tests, which every pytest worker must agree on.
NODE, CONSUMER = "47e9bf38-6f96-403f-a90f-6225a6d05027", "bce9e048-022d-4479-ba12-d6c60dc974b4"
PROVIDER = f"/resource_providers/{NODE}"
GENERATION = {"resource_provider_generation": 0}
FIGURES = {"total": 8, "reserved": 0, "max_unit": 8, "allocation_ratio": 1.5}
CLAIM = holding({NODE: {"VCPU": 1}})
STOCK = GENERATION | {"inventories": {"VCPU": FIGURES}}
GOOD_REQUESTS = [
    ("POST", "/resource_providers", {"name": "b", "uuid": CONSUMER, "parent_provider_uuid": NODE}),
    ("PUT", PROVIDER, {"name": "a"}),
    ("POST", f"{PROVIDER}/inventories", FIGURES | {"resource_class": "VGPU"}),
    ("PUT", f"{PROVIDER}/inventories", STOCK),
    ("PUT", f"{PROVIDER}/inventories/VCPU", GENERATION | FIGURES),
    ("PUT", f"{PROVIDER}/traits", GENERATION | {"traits": ["HW_CPU_X86_AVX"]}),
    ("PUT", f"{PROVIDER}/aggregates", GENERATION | {"aggregates": [new_uuid()]}),
    ("POST", "/resource_classes", {"name": "CUSTOM_GOLD"}),
    ("PUT", f"/allocations/{CONSUMER}", CLAIM),
    ("POST", "/allocations", {CONSUMER: CLAIM}),
    ("POST", "/reshaper", {"inventories": {NODE: STOCK}, "allocations": {CONSUMER: CLAIM}}),
]
BAD_VALUES = [10**30, 2**63, -1, True, "", "A\0", "VCPU\n", "\ud800", "名" * 300, [[]], {"名": 1}]
BAD_BODIES = [b"", b"{", b"\xff", b"NaN", b"1e999", b"[" * 900 + b"]" * 900, b"[" * 100_000]
BAD_TEXTS = ["%00", "%ff", "名", "VCPU:1%0a", "VCPU:%D9%A1", "VCPU:" + "9" * 5000, "in:!", "", "-"]


def corruptions(value):
    """Yield copies in which one value, or one key, is bad."""
    yield from BAD_VALUES
    if isinstance(value, dict):
        yield value | {"名": 1}
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            for bad in corruptions(value[key]):
                changed = copy.copy(value)
                changed[key] = bad
                yield changed


@pytest.fixture
async def api(serve):
    return await serve(host("a", uuid=NODE), only=[])


@pytest.mark.parametrize(("method", "path", "good"), GOOD_REQUESTS)
async def test_a_bad_body_is_refused(api, method, path, good):
    revision = await api.cloud.store.feed.revision()
    headers = LATEST | {"Content-Type": "application/json"}
    for body in (*BAD_BODIES, *(json.dumps(bad).encode() for bad in corruptions(good))):
        reply = await api.admin.request(method, f"/placement{path}", content=body, headers=headers)
        assert reply.status_code in (400, 409), body[:500]
        assert len(reply.json()["errors"][0]["detail"]) < 2000
    assert await api.cloud.store.feed.revision() == revision
    await Operator(api.admin).ok(method, path, good)


@pytest.mark.parametrize(
    "path",
    [
        "/allocation_candidates?resources={}",
        *(
            f"/allocation_candidates?resources=VCPU:1&{name}={{}}"
            for name in ("limit", "required", "member_of", "in_tree", "same_subtree")
        ),
        "/allocation_candidates?resources=VCPU:1&root_required={}",
        "/allocation_candidates?resources=VCPU:1&limit={}&limit=1",
        "/resource_providers?uuid={}",
        "/resource_providers/{}/allocations",
        "/traits/{}",
        "/resource_classes/{}",
        "/usages?project_id=p&consumer_type={}",
    ],
)
async def test_a_bad_url_is_refused(api, path):
    for text in BAD_TEXTS:
        reply = await Operator(api.admin).send("GET", path.format(text))
        assert reply.status_code in (400, 404), text[:50]


async def test_the_document_describes_bodies_and_parameters(api):
    paths = (await api.anonymous.get("/openapi.json")).json()["paths"]
    claim = paths["/placement/allocations/{consumer_uuid}"]["put"]
    assert (
        "consumer_type" in claim["requestBody"]["content"]["application/json"]["schema"]["required"]
    )
    search = paths["/placement/allocation_candidates"]["get"]
    assert {"resources", "limit"} <= {parameter["name"] for parameter in search["parameters"]}
