"""A shadow's judge, its intake and its report. Stock's claims are written into the store."""

import contextlib
import functools
import time
from dataclasses import dataclass

import pytest
from kilonova.api.app import open_app
from kilonova.bridge.shadow.service import Shadow
from kilonova.objects.errors import InvalidRequest
from kilonova.objects.messages.shadow import CallOutcome, JudgedCall, ObservedCall, read_since
from kilonova.rpc.wire.envelope import encode
from kilonova.scheduler import shadow as judging
from kilonova.scheduler.decisions.log import DecisionLog
from kilonova.scheduler.loop import SchedulingLoop
from kilonova.scheduler.pipeline import Pipeline
from kilonova.store.allocations import ledger
from kilonova.store.queries import shadow as stored
from kilonova.store.records import Consumer

from tests.support.api import api_of
from tests.support.clouds import cloud_of, flavor, group, host, new_uuid, spec


@dataclass
class Hold:
    uuid: str
    allocations: dict

    def declare(self, prefetch):
        prefetch.consumers.add(self.uuid)
        prefetch.providers.update(self.allocations)

    def apply(self, unit):
        consumer = Consumer(self.uuid, "project", "user", allocations=self.allocations)
        ledger.allocate(unit, consumer, check=False)


class Watched:
    def __init__(self, store, loop, judge):
        self.store, self.judge, self._claims = store, judge, {}
        self._nodes = {node.name: uuid for uuid, node in loop.index.forest.providers.items()}

    def call(self, request, count=1, uuids=None):
        uuids = tuple(uuids or (new_uuid() for _ in range(count)))
        call = ObservedCall(time.time(), new_uuid(), uuids, request.obj_to_primitive())
        assert self.judge.add(call)
        return call

    async def claim(self, uuid, node, vcpus):
        self._claims[uuid] = {self._nodes[node]: {"VCPU": vcpus}}
        await self.store.write(Hold(uuid, self._claims[uuid]))

    async def poll(self):
        claims, self._claims = self._claims, {}
        return await self.judge.review(claims, time.monotonic(), time.monotonic())

    async def outcomes(self):
        return [judged for _ in range(3) for judged in await self.poll()]


@contextlib.asynccontextmanager
async def watched(folder):
    async with cloud_of(folder, host("a"), host("b")) as cloud:
        pipeline, log = Pipeline(cloud.settings), DecisionLog(cloud.store, "shadow")
        async with SchedulingLoop(cloud.store, pipeline) as loop:
            yield Watched(cloud.store, loop, judging.Judge(cloud.store, pipeline, loop, log))


async def test_calls_of_one_poll_are_each_judged_on_the_claims_before_their_own(tmp_path):
    async with watched(tmp_path) as cloud:
        first, second, third, refused = (cloud.call(spec(flavor(6))) for _ in range(4))
        for call, node in ((first, "a"), (second, "b"), (third, "a")):
            await cloud.claim(call.instance_uuids[0], node, 6)
        cloud.judge.answer(refused.request_id, refused.instance_uuids[0], placed=False)
        outcomes = {judged.at: judged for judged in await cloud.outcomes()}

    assert [outcomes[call.at].outcome for call in (first, second, third, refused)] == [
        *("agreed", "agreed", "disagreed", "agreed")
    ]
    finding = outcomes[third.at].finding
    [rule] = finding.rules
    assert (finding.stock_host, finding.our_host) == ("a", None)
    assert "2" in rule.text
    assert "VCPU" in rule.text


@pytest.mark.parametrize(("second", "outcome"), [("b", "agreed"), ("a", "disagreed")])
async def test_instances_of_a_call_see_each_other_across_polls(tmp_path, second, outcome):
    async with watched(tmp_path) as cloud:
        call = cloud.call(spec(instance_group=group("anti-affinity")), count=2)
        await cloud.claim(call.instance_uuids[0], "a", 1)
        assert await cloud.outcomes() == []
        await cloud.claim(call.instance_uuids[1], second, 1)
        assert [judged.outcome for judged in await cloud.outcomes()] == [outcome]


@pytest.mark.parametrize(("raced", "outcome"), [(False, "refused_by_stock"), (True, "undecided")])
async def test_refusal_with_room_counts_only_if_the_room_lasts(tmp_path, raced, outcome):
    async with watched(tmp_path) as cloud:
        await cloud.claim(new_uuid(), "a", 8)
        call = cloud.call(spec(flavor(8)))
        assert await cloud.poll() == []
        assert cloud.judge.unanswered() == [call]
        if raced:
            await cloud.claim(new_uuid(), "b", 1)
        cloud.judge.answer(call.request_id, call.instance_uuids[0], placed=False)
        [judged] = await cloud.outcomes()
    assert (judged.outcome, judged.finding.our_host) == (outcome, "b")


async def test_host_that_was_freed_around_the_claim_is_undecided(tmp_path):
    async with watched(tmp_path) as cloud:
        await cloud.claim(leaving := new_uuid(), "a", 8)
        await cloud.claim(cloud.call(spec()).instance_uuids[0], "a", 1)
        assert await cloud.poll() == []
        await cloud.store.write(Hold(leaving, {}))
        assert [judged.outcome for judged in await cloud.outcomes()] == ["undecided"]


async def test_unsupported_and_unanswered_calls_are_named(tmp_path, monkeypatch):
    async with watched(tmp_path) as cloud:
        lacking = cloud.call(spec(flavor(specs={"accel:device_profile": "fpga"})))
        await cloud.claim(lacking.instance_uuids[0], "a", 1)
        cloud.call(spec())
        [unsupported] = await cloud.outcomes()
        monkeypatch.setattr(judging, "ANSWER_SECONDS", 0)
        [unanswered] = await cloud.outcomes()
    assert (unsupported.outcome, unanswered.outcome) == ("unsupported", "undecided")
    assert "Cyborg" in unsupported.finding.reason


class Quiet:
    """A Placement and a Nova in which nothing happens."""

    async def poll(self):
        return {}

    async def find_cells(self):
        pass


async def test_shadow_that_is_behind_drops_and_counts_and_keeps_no_token(tmp_path, monkeypatch):
    monkeypatch.setattr(judging, "MAX_OPEN_CALLS", 2)
    args = {"spec_obj": spec(), "instance_uuids": [new_uuid()]}
    call = {"method": "select_destinations", "args": args, "_context_auth_token": "hunter2"}
    async with watched(tmp_path) as cloud:
        options = cloud.judge._pipeline.settings.bridge
        shadow = Shadow(options, cloud.store, Quiet(), Quiet(), cloud.judge, lambda: 0)
        async with shadow.running():
            for message in (*[call] * 5, {"method": "update_aggregates"}):
                shadow.receive(encode(message))
            with pytest.raises(InvalidRequest, match="names no instances"):
                shadow.receive(encode({"method": "select_destinations", "args": 3}))
            assert "hunter2" not in repr(vars(cloud.judge))
        report = await stored.report(cloud.store)
    assert (report.requests, report.dropped, report.undecided, report.verdict) == (5, 3, 2, "wait")
    assert +shadow.counts == {"dropped": 3, "undecided": 2}


async def test_api_of_a_shadow_plans_and_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("tests.support.api.open_app", functools.partial(open_app, read_only=True))
    async with cloud_of(tmp_path, host("a")) as cloud, api_of(cloud) as api:
        assert (await api.admin.post("/kilonova/v1/drain", json={"hosts": ["a"]})).is_success
        assert (await api.admin.get("/placement/resource_providers")).is_success
        for method, path, body in (
            ("POST", "/placement/resource_providers", {"name": "new"}),
            ("POST", "/compute/v2.1/os-aggregates", {"aggregate": {"name": "new"}}),
            ("DELETE", "/compute/v2.1/flavors/1", None),
        ):
            reply = await api.admin.request(method, path, json=body)
            assert (reply.status_code, "This is a shadow" in reply.text) == (403, True)


async def test_report_is_served_since_a_time_and_old_calls_are_trimmed(tmp_path, monkeypatch):
    async with cloud_of(tmp_path) as cloud, api_of(cloud) as api:

        async def ask(**parameters):
            return await api.admin.get("/kilonova/v1/shadow", params=parameters)

        assert (await ask()).json()["verdict"] == "wait"
        calls = [JudgedCall(3600.0 * n, CallOutcome.AGREED, n / 1000) for n in range(1, 201)]
        await stored.record(cloud.store, calls)
        report = (await ask()).json()
        assert (report["requests"], report["agreed"], report["verdict"]) == (200, 200, "switch")
        assert report["decision_ms"] == {"median": 100, "p99": 198, "longest": 200}
        assert (await ask(since="1970-01-09T01:00+01:00")).json()["requests"] == 9
        assert (await ask(since="yesterday")).status_code == 400
        monkeypatch.setattr(stored, "KEPT_CALLS", 50)
        await stored.trim(cloud.store)
        assert (await ask()).json()["first_at"] == 3600 * 151


@pytest.mark.parametrize(
    ("text", "moment"), [("90m", 1000), ("1970-01-01 00:01", 60), ("0d", 6400)]
)
def test_since_takes_an_age_or_a_time_in_utc(text, moment):
    assert read_since(text, now=6400) == moment
