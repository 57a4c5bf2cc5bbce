"""The Bare Metal API, as requests and responses."""

import asyncio
import json
from collections import Counter

import pytest
from kilonova.objects.base import DATA
from kilonova.objects.messages.baremetal import BareMetalNode

from tests.support.api import at
from tests.support.clouds import new_uuid

NODES = "/baremetal/v1/nodes"
VERSION = "X-OpenStack-Ironic-API-Version"


@pytest.fixture
async def api(serve):
    served = await serve(only=())
    served.admin.headers[VERSION] = "1.46"
    return served


@pytest.fixture
def admin(api):
    return api.admin


async def enrol(admin, name=None, **fields):
    reply = await admin.post(NODES, json={"driver": "fake-hardware", "name": name, **fields})
    assert reply.status_code == 201, reply.text
    return reply.json()


async def show(admin, name):
    return (await admin.get(f"{NODES}/{name}")).json()


async def move(admin, name, *targets):
    for target in targets:
        reply = await admin.put(f"{NODES}/{name}/states/provision", json={"target": target})
    return reply


async def patch(admin, name, path, value=None, op="add"):
    return await admin.patch(f"{NODES}/{name}", json=[{"op": op, "path": path, "value": value}])


async def names(admin, query):
    """Follow the links to the last page."""
    found, url = [], f"{NODES}/?{query}"
    while url:
        page = (await admin.get(url)).json()
        found += [node["name"] for node in page["nodes"]]
        url = page.get("next")
    return found


def fault(reply):
    return json.loads(reply.json()["error_message"])["faultstring"]


async def test_a_node_is_enrolled_deployed_released_and_deleted(admin):
    node = await enrol(admin, "one", properties={"cpus": 4})
    assert (node["provision_state"], node["resource_class"]) == ("enroll", None)
    assert await show(admin, node["uuid"].upper()) == await show(admin, "one") == node
    assert "can be manage" in fault(await move(admin, "one", "active"))

    await patch(admin, "one", "/instance_uuid", new_uuid())
    assert (await move(admin, "one", "manage", "provide", "active")).status_code == 202
    states = (await admin.get(f"{NODES}/one/states")).json()
    assert (states["provision_state"], states["power_state"]) == ("active", "power on")
    await admin.put(f"{NODES}/one/states/power", json={"target": "power off"})
    assert (await show(admin, "one"))["power_state"] == "power off"
    assert (await admin.delete(f"{NODES}/one")).status_code == 409

    await move(admin, "one", "deleted")
    node = await show(admin, "one")
    assert (node["provision_state"], node["instance_uuid"]) == ("available", None)
    assert (await admin.delete(f"{NODES}/one")).status_code == 204
    assert (await admin.get(f"{NODES}/one")).status_code == 404


async def test_a_node_in_maintenance_is_not_deployed(admin):
    await enrol(admin, "one")
    await admin.put(f"{NODES}/one/maintenance", json={"reason": "风扇"})
    assert "maintenance" in fault(await move(admin, "one", "manage", "provide", "active"))
    assert (await show(admin, "one"))["maintenance_reason"] == "风扇"
    await admin.delete(f"{NODES}/one/maintenance")
    assert (await show(admin, "one"))["maintenance_reason"] is None
    assert (await move(admin, "one", "active")).status_code == 202


async def test_resource_class_is_a_nullable_string_of_80_characters(admin):
    await enrol(admin, "one", resource_class="金" * 80)
    assert (await patch(admin, "one", "/resource_class", "x" * 81)).status_code == 400
    assert (await show(admin, "one"))["resource_class"] == "金" * 80
    removed = await patch(admin, "one", "/resource_class", op="remove")
    assert removed.json()["resource_class"] is None

    await move(admin, "one", "manage", "provide", "active")
    assert (await patch(admin, "one", "/resource_class", "gold")).status_code == 200
    assert (await patch(admin, "one", "/resource_class", "silver")).status_code == 409


@pytest.mark.parametrize(("version", "served"), [("1.20", False), ("1.21", True)])
async def test_resource_class_appears_at_1_21(admin, version, served):
    await enrol(admin, "one", resource_class="gold")
    admin.headers[VERSION] = version
    assert ("resource_class" in await show(admin, "one")) is served
    [listed] = (await admin.get(f"{NODES}/detail")).json()["nodes"]
    assert ("resource_class" in listed) is served
    queries = ("resource_class=gold", "sort_key=resource_class", "fields=resource_class")
    replies = [
        *[await admin.get(f"{NODES}?{query}") for query in queries],
        await patch(admin, "one", "/resource_class", "silver"),
        await admin.post(NODES, json={"driver": "fake-hardware", "resource_class": "gold"}),
    ]
    expected = [200, 200, 200, 200, 201] if served else [406] * 5
    assert [reply.status_code for reply in replies] == expected


def test_version_1_0_of_the_object_has_no_resource_class():
    node = BareMetalNode(uuid=new_uuid(), resource_class="gold")
    assert node.obj_to_primitive()[DATA]["resource_class"] == "gold"
    assert node.obj_to_primitive("1.0")[DATA] == {"uuid": node.uuid}


async def test_lists_are_filtered_sorted_and_paged(admin):
    for name, kind in {"a": "silver", "b": None, "c": "gold", "d": "bronze", "e": "gold"}.items():
        await enrol(admin, name, resource_class=kind)
    await admin.put(f"{NODES}/d/maintenance")
    await patch(admin, "e", "/instance_uuid", server := new_uuid())

    assert await names(admin, "limit=2") == list("abcde")
    assert await names(admin, "resource_class=gold&limit=1") == ["c", "e"]
    rising = await names(admin, "sort_key=resource_class&limit=1")
    assert "".join(rising) in ("bdcea", "bdeca")
    assert await names(admin, "sort_key=resource_class&sort_dir=desc&limit=2") == rising[::-1]
    assert (await names(admin, "sort_key=maintenance&limit=2"))[4:] == ["d"]
    assert await names(admin, "maintenance=True") == ["d"]
    assert await names(admin, f"instance_uuid={server}") == ["e"]
    assert await names(admin, "associated=False") == list("abcd")
    [first] = (await admin.get(f"{NODES}?fields=resource_class&limit=1")).json()["nodes"]
    assert first.keys() == {"resource_class", "links"}


async def test_a_patch_is_applied_whole_or_not_at_all(admin):
    await enrol(admin, "one", extra={"racks": [1, 3], "a/b": 1})
    good = [
        {"op": "add", "path": "/extra/racks/1", "value": 2},
        {"op": "remove", "path": "/extra/a~1b"},
    ]
    bad = {"op": "replace", "path": "/extra/absent", "value": 1}
    assert (await admin.patch(f"{NODES}/one", json=[*good, bad])).status_code == 400
    assert (await admin.patch(f"{NODES}/one", json=good)).json()["extra"] == {"racks": [1, 2, 3]}


async def test_of_racing_claims_and_names_one_wins(admin):
    for name in "abcde":
        await enrol(admin, name)
    server = new_uuid()
    races = [
        [patch(admin, "a", "/instance_uuid", new_uuid()) for _ in range(4)],
        [patch(admin, name, "/instance_uuid", server) for name in "bcde"],
        [patch(admin, name, "/name", "same") for name in "bcde"],
    ]
    for race in races:
        assert Counter(r.status_code for r in await asyncio.gather(*race)) == {200: 1, 409: 3}
    assert (await admin.post(NODES, json={"driver": "fake-hardware", "name": "a"})).is_error


async def test_traits_are_kept_and_validated_against(admin):
    await enrol(admin, "one", instance_info={"traits": ["CUSTOM_B"]})
    traits = f"{NODES}/one/traits"
    await admin.put(traits, json={"traits": ["CUSTOM_A"]})
    assert not (await admin.get(f"{NODES}/one/validate")).json()["deploy"]["result"]
    await asyncio.gather(*(admin.put(f"{traits}/CUSTOM_{letter}") for letter in "BCD"))
    assert (await admin.get(f"{NODES}/one/validate")).json()["deploy"]["result"]
    assert (await admin.delete(f"{traits}/CUSTOM_C")).status_code == 204
    assert (await admin.delete(f"{traits}/CUSTOM_C")).status_code == 404
    assert (await admin.get(traits)).json() == {"traits": ["CUSTOM_A", "CUSTOM_B", "CUSTOM_D"]}
    await admin.put(traits, json={"traits": [f"CUSTOM_{n}" for n in range(50)]})
    assert "at most 50" in fault(await admin.put(f"{traits}/CUSTOM_A"))
    await admin.delete(traits)
    assert (await show(admin, "one"))["traits"] == []


async def test_passwords_are_not_shown(admin):
    node = await enrol(admin, "one", driver_info={"ipmi_password": "hush", "ipmi_username": "me"})
    assert node["driver_info"] == {"ipmi_password": "******", "ipmi_username": "me"}


async def test_a_client_that_is_too_new_is_told_the_versions(api):
    reply = await api.admin.get(NODES, headers=at("baremetal 1.115"))
    assert reply.status_code == 406
    assert reply.headers["X-OpenStack-Ironic-API-Maximum-Version"] == "1.46"
    assert (await api.anonymous.get("/baremetal/v1/")).json()["version"]["version"] == "1.46"


async def test_only_admins_see_nodes(api):
    await enrol(api.admin, "one")
    for path in (NODES, f"{NODES}/one", f"{NODES}/one/traits", f"{NODES}/one/states"):
        assert (await api.member.get(path)).status_code == 403
        assert (await api.anonymous.get(path)).status_code == 401


async def test_bad_input_is_refused_and_stores_nothing(admin):
    before = await enrol(admin, "one", extra={"text": "x", "list": []})
    values = [
        ("driver", '"ipmi"'),
        ("name", '"two words"'),
        ("name", '"line\\n"'),
        ("name", f'"{new_uuid()}"'),
        ("name", "[]"),
        ("resource_class", "7"),
        ("resource_class", '"a\\u0000"'),
        ("resource_class", '"\\ud800"'),
        ("instance_uuid", '"one"'),
        ("provision_state", '"active"'),
        ("maintenance", "null"),
        ("properties", "[]"),
        ("properties", '{"cpus": NaN}'),
        ("properties", '{"cpus": 1e999}'),
        ("properties", '{"cpus": ' + "9" * 5000 + "}"),
        ("extra", '{"a": "' + "x" * 70_000 + '"}'),
        *[("extra", '{"a":' * depth + "1" + "}" * depth) for depth in (17, 600, 5000)],
    ]
    paths = ["", "/", "name", "/extra/text/x", "/extra/list/1", "/extra/list/x", "/name/x"]
    queries = ["limit=-1", "sort_key=extra", "fields=", "marker=x", "x=1", "associated=maybe"]
    requests = [
        *[("POST", "", f'{{"driver": "fake-hardware", "{k}": {v}}}') for k, v in values],
        *[("PATCH", "/one", f'[{{"op": "add", "path": "/{k}", "value": {v}}}]') for k, v in values],
        *[("PATCH", "/one", f'[{{"op": "add", "path": "{p}", "value": 1}}]') for p in paths],
        *[("PATCH", "/one", body) for body in ("{", "{}", "[1]", '[{"op": "move"}]')],
        ("PATCH", "/one", '[{"op": "remove", "path": "/driver"}]'),
        ("PATCH", "/one", '[{"op": "add", "path": "/name"}]'),
        ("PUT", "/one/states/provision", '{"target": "fly"}'),
        ("PUT", "/one/states/power", "[]"),
        ("PUT", "/one/traits/GOLD", ""),
        *[("GET", f"?{query}", "") for query in queries],
    ]
    for method, path, body in requests:
        headers = {"Content-Type": "application/json"}
        reply = await admin.request(method, NODES + path, content=body, headers=headers)
        assert reply.status_code == 400, (method, path, body[:80], reply.text)
        assert fault(reply)
    assert (await admin.get(f"{NODES}?marker={new_uuid()}")).status_code == 404
    assert (await admin.get(f"{NODES}/detail?limit={10**30}")).json()["nodes"] == [before]
