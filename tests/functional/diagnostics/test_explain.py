import asyncio

import pytest
from kilonova.objects.errors import NoValidHost
from kilonova.scheduler.decisions.log import DecisionEntry, DecisionLog
from kilonova.scheduler.decisions.trace import DecisionTrace
from kilonova.store.queries import decisions

from tests.support.api import api_of
from tests.support.clouds import cloud_of, flavor, host, new_uuid, spec

from .conftest import Asker


def removed(explanation):
    funnel = explanation["funnel"]
    assert sum(step["removed"] for step in funnel["steps"]) + funnel["left"] == funnel["hosts"]
    return {step["code"]: step["removed"] for step in funnel["steps"]}


async def test_refusal_has_a_funnel_the_smallest_change_and_a_hosts_every_failure(asking):
    ask = await asking(
        host("near{n}", count=12),
        host("far", memory_mb=4096),
        host("off", vcpus=2, disabled=True),
    )
    answer = await ask("/explain", flavor="large", host="OFF")
    assert removed(answer) == {"host.disabled": 1, "resource.MEMORY_MB": 13}
    assert [r["text"] for r in answer["remedies"]] == ["12 hosts lack only 2 GB of MEMORY_MB"]
    [verdict] = answer["verdicts"]
    assert {miss["code"]: miss["text"] for miss in verdict["misses"]} == {
        "host.disabled": "the host is disabled",
        "resource.MEMORY_MB": "it has 8192 MEMORY_MB free, 2048 short of 10240",
        "resource.VCPU": "it has 2 VCPU free, 2 short of 4",
    }
    assert await ask.cloud.place(flavor(4, 10240 - 2048, 10)) != "far"


async def test_winner_is_the_host_that_a_build_gets_and_nothing_is_claimed(asking):
    ask = await asking(host("big", memory_mb=16384), host("half"), host("full", memory_mb=512))
    for _ in range(2):
        answer = await ask("/explain", flavor="small", host="half")
        scores = {score["weigher"]: score for score in answer["winner"]["scores"]}
        assert (scores["RAMWeigher"]["figure"], scores["RAMWeigher"]["points"]) == (16384, 1)
        assert answer["winner"]["score"] - answer["verdicts"][0]["score"] == pytest.approx(0.5)
    assert removed(answer) == {"resource.MEMORY_MB": 1}
    assert await ask.cloud.used() == {}
    assert [await ask.cloud.place()] == answer["hosts"] == ["big"]
    after = (await ask("/explain", flavor="small"))["winner"]["scores"]
    assert [s["figure"] for s in after if s["weigher"] == "RAMWeigher"] == [16384 - 512]


async def test_count_group_zone_and_image_are_heeded(asking):
    ask = await asking(host("e{n}", count=2, zone="east"), host("w", zone="west"))
    apart = {"server_group": {"name": "web", "policies": ["anti-affinity"]}}
    (await ask.api.admin.post("/compute/v2.1/os-server-groups", json=apart)).raise_for_status()
    answer = await ask("/explain", flavor="small", zone="east", group="web", count=3)
    assert (answer["room_for"], answer["hosts"]) == (2, [])
    assert removed(answer) == {"zone.other": 1, "group.anti_affinity": 2}

    image = {"name": "fast", "trait:HW_CPU_X86_AVX2": "required"}
    (await ask.api.admin.post("/image/v2/images", json=image)).raise_for_status()
    assert removed(await ask("/explain", flavor="small", image="fast")) == {"trait.missing": 3}


async def test_tree_without_a_fit_and_a_pinned_flavor_have_their_own_codes(asking):
    cells = [{"name": "numa{n}", "count": 2, "inventories": {"VGPU": 1}}]
    ask = await asking(host("a", children=cells))
    groups = {f"resources{n}:VGPU": "1" for n in (1, 2)}
    await ask.add_flavor("odd", specs=groups | {"resources1:DISK_GB": "1"})
    await ask.add_flavor("pinned", specs={"hw:cpu_policy": "dedicated"})
    answer = await ask("/explain", flavor="odd", host="a")
    assert removed(answer) == {"providers.no_fit": 1}
    assert answer["verdicts"][0]["misses"][0]["code"] == "providers.no_fit"
    assert removed(await ask("/explain", flavor="pinned")) == {"numa.no_topology": 1}
    rooms = {room["flavor"]: room for room in (await ask("/capacity"))["fleet"]["flavors"]}
    assert "NUMA" in rooms["pinned"]["problem"]
    assert (rooms["pinned"]["fits"], rooms["small"]["fits"]) == (0, 8)


async def test_past_decisions_show_what_was_true_then_even_after_a_restart(tmp_path):
    hosts = host("a", vcpus=2), host("b", vcpus=1)
    async with cloud_of(tmp_path, *hosts) as cloud:
        [placed], [refused] = [await cloud.build(flavor(vcpus=2)) for _ in range(2)]
        await cloud.delete(placed.uuid)
    async with cloud_of(tmp_path, *hosts) as cloud, api_of(cloud) as api:
        ask = Asker(api)
        first = (await ask(f"/explain/{placed.uuid.upper()}"))["explanation"]
        assert (first["winner"]["host"], removed(first)) == ("a", {"resource.VCPU": 1})
        second = await ask("/explain/server-0")
        assert second["servers"] == [{"uuid": refused.uuid, "name": "server-0"}]
        assert removed(second["explanation"]) == {"resource.VCPU": 2}
        assert second["explanation"]["remedies"][0]["text"] == "1 host lacks only 1 VCPU"
        recent = (await ask("/decisions"))["decisions"]
        assert [each["explanation"] for each in recent] == [second["explanation"], first]


async def test_request_that_is_refused_unread_is_on_record(asking):
    ask, uuid = await asking(host("a")), new_uuid()
    with pytest.raises(NoValidHost):
        await ask.cloud.select(spec(flavor(specs={"accel:device_profile": "fpga"})), uuids=[uuid])
    assert removed((await ask(f"/explain/{uuid}"))["explanation"]) == {"request.unsupported": 1}


async def test_journals_of_two_schedulers_interleave_and_stay_within_their_size(start):
    store = (await start(only=())).store
    journals = [DecisionLog(store, name, kept_bytes=16_000) for name in "ab"]
    for second in range(300):
        journals[second % 2].add(
            DecisionEntry(second, None, [new_uuid()], "f", 1, "No.", DecisionTrace())
        )
        if second % 7 == 0:
            await journals[second % 2].write()
    await journals[1].write()
    latest = await journals[0].read(None, 30)
    assert [(d.at, d.scheduler) for d in latest] == [(n, "ab"[n % 2]) for n in range(299, 269, -1)]
    assert sum(page.size for page in await decisions.latest(store, None, 0, 1000)) < 18_000


async def test_questions_and_placements_at_once_do_not_see_each_others_picks(asking):
    ask = await asking(host("h{n}", count=20))
    questions = [ask("/explain", flavor="small", count=100) for _ in range(3)]
    places = [ask.cloud.place(flavor(1, 1024)) for _ in range(60)]
    answers = (await asyncio.gather(*questions, *places))[:3]
    assert [answer["room_for"] for answer in answers] == [100] * 3
    assert (await ask("/capacity", flavor="small"))["fits"] == 100


async def test_unknown_names_come_with_the_nearest_and_bad_input_is_refused(asking):
    ask = await asking(host("rack1-a", zone="east"), host("rack2-b"))
    for path, body, asked, words in [
        ("/explain", None, {"flavor": "larg"}, "no flavor 'larg'. The nearest is 'large'"),
        ("/explain", None, {"flavor": "small", "zone": "est"}, "The nearest is 'east'"),
        ("/explain", None, {"flavor": "small", "host": "rack2b"}, "The nearest is 'rack2-b'"),
        ("/explain", None, {"flavor": "small", "group": "g"}, "no server group 'g'"),
        ("/explain", None, {"flavor": "small", "count": 10_001}, "count"),
        ("/explain", None, {"flavor": "small", "hots": "a"}, '"hots" is not supported'),
        ("/explain/a%25b", None, {}, "no server 'a%b'"),
        ("/capacity", None, {"flavor": "smal"}, "The nearest is 'small'"),
        ("/tree", None, {"host": "rack1"}, "The nearest is 'rack1-a'"),
        ("/drain", {"hosts": ["rak1-a"]}, {}, "The nearest is 'rack1-a'"),
        ("/drain", {"aggregates": ["eest"]}, {}, "no aggregate 'eest'"),
        ("/drain", {}, {}, "Name a host"),
    ]:
        assert words in await ask.refusal(path, body, **asked)
    for path in ("explain", "explain/x", "decisions", "capacity", "tree", "fleet"):
        assert (await ask.api.member.get(f"/kilonova/v1/{path}")).status_code == 403
        assert (await ask.api.anonymous.get(f"/kilonova/v1/{path}")).status_code == 401
    assert (await ask.api.member.post("/kilonova/v1/drain", json={})).status_code == 403
