"""The benchmark sends distinct requests, and gives no figures for wrong answers."""

import itertools
import json
import uuid

import pytest

from benchmarks import fleet, replies
from benchmarks.messages import Template, calls
from benchmarks.scenarios import RequestShape

HOSTS = {
    name: {"uuid": "provider", "zone": "az1", "traits": ["HW_CPU_X86_AVX2"]} for name in "abcd"
}
SMALL = RequestShape("small")


def choices(hosts):
    request = json.dumps({"allocations": {"provider": {"resources": fleet.FLAVORS["small"]}}})
    return [
        {
            "nova_object.name": "Selection",
            "nova_object.data": {"service_host": host, "allocation_request": request},
        }
        for host in hosts
    ]


@pytest.mark.parametrize(
    ("shape", "answer", "complaint"),
    [
        (SMALL, ["ab"], "not a host and 2 alternates"),
        (SMALL, ["aab"], "not a host and 2 alternates"),
        (RequestShape("small", instances=2), ["abc"], "hosts for 1 instances"),
        (RequestShape("small", zone="az2"), ["abc"], "not in its zone"),
        (RequestShape("small", trait="STORAGE_DISK_SSD"), ["abc"], "lacks its trait"),
        (RequestShape("large"), ["abc"], "got the allocations"),
        (RequestShape("small", instances=2, anti_affinity=True), ["abc", "acd"], "share a host"),
    ],
)
def test_wrong_answer_fails_the_run(shape, answer, complaint):
    replies.check(SMALL, [choices("abc")], HOSTS)
    with pytest.raises(replies.WrongRun, match=complaint):
        replies.check(shape, [choices(hosts) for hosts in answer], HOSTS)


def test_second_member_on_a_host_of_a_lasting_group_fails_the_run():
    taken = {"a"}
    replies.join_group(taken, {"b"})
    with pytest.raises(replies.WrongRun, match="b was given a second member"):
        replies.join_group(taken, {"b", "c"})


def test_listed_members_are_instances_of_the_fleet_each_on_its_own_host():
    hosts = {host["name"]: host for host in fleet.generate(131)["hosts"]}
    members = fleet.one_instance_on_each(50)
    assert len(members) == 50
    assert all(hosts[name]["instances"][0]["uuid"] == uuid for name, uuid in members.items())


def test_failed_call_fails_the_run():
    failure = json.dumps({"class": "NoValidHost", "message": "no room"})
    body = json.dumps({"oslo.message": json.dumps({"result": None, "failure": failure})})
    with pytest.raises(replies.WrongRun, match="NoValidHost: no room"):
        replies.selections(body.encode())


def test_each_call_has_its_own_ids_and_keeps_the_rest_of_the_message():
    instance, image = str(uuid.UUID(int=1)), str(uuid.UUID(int=2))
    recorded = {
        "args": {"instance_uuids": [instance], "instance_uuid": instance, "image": image},
        "_msg_id": "a" * 32,
        "_unique_id": "b" * 32,
        "_reply_q": "reply_" + "c" * 32,
        "_context_request_id": f"req-{uuid.UUID(int=3)}",
    }
    templates = {SMALL: Template(SMALL, {"oslo.message": json.dumps(recorded)}, [instance])}
    sent = list(itertools.islice(calls(templates, [SMALL], "seed", b"d" * 32), 2))
    first, second = (json.loads(json.loads(call.body)["oslo.message"]) for call in sent)

    assert first["_msg_id"] == sent[0].msg_id.decode()
    assert first["_reply_q"] == "reply_" + "d" * 32
    assert first["args"]["instance_uuids"] == [first["args"]["instance_uuid"]]
    assert first["args"]["image"] == image
    assert [key for key in recorded if first[key] == second[key]] == ["_reply_q"]


def test_nearly_full_fleet_uses_the_share_asked_for():
    hosts = fleet.generate(100, fullness=0.95)["hosts"]
    used = sum(fleet.FLAVORS[i["flavor"]]["DISK_GB"] for h in hosts for i in h["instances"])
    total = sum(host["inventories"]["DISK_GB"]["total"] for host in hosts)
    assert used / total == pytest.approx(0.95, abs=0.005)
