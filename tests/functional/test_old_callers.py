"""``select_destinations`` as older releases call it, and as careless callers do."""

import asyncio
import copy

import orjson
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from kilonova.objects import InstanceGroup, ObjectTooNew, SchedulerLimits, SchedulerRetries
from kilonova.objects.errors import InvalidRequest, KilonovaError, NoValidHost
from kilonova.rpc import Notifier, RpcClient
from kilonova.rpc.transport.base import Address, AddressKind
from kilonova.rpc.wire.envelope import decode, encode
from kilonova.testing import eventually
from oslo_messaging import RemoteError

from tests.support.clouds import cloud_of, flavor, group, host, new_uuid, spec

OBJECTS = {"return_objects": True, "return_alternates": True}


def call(cloud, version, method="select_destinations", **args):
    client = RpcClient(cloud.transport, topic="scheduler", timeout=10)
    return client.call(cloud.context, method, args, version=version)


def kilo_request(count=1, **filter_properties):
    """Kilo sends plain dicts throughout, and leaves out whatever it has no use for."""
    sizes = {"vcpus": 1, "memory_mb": 512, "root_gb": 1, "ephemeral_gb": 0}
    uuid = new_uuid()
    instance = {
        "uuid": uuid,
        "project_id": "project",
        "pci_requests": {"instance_uuid": uuid, "requests": []},
    }
    return {
        "request_spec": {
            "instance_properties": instance | sizes,
            "instance_type": {"name": "tiny", "swap": 0, "extra_specs": {}} | sizes,
            "image": {"properties": {}},
            "num_instances": count,
        },
        "filter_properties": filter_properties,
    }


async def test_kilo_gets_one_dict_for_each_instance_and_nothing_is_claimed(start):
    cloud = await start(host("a", vcpus=1), host("b", vcpus=1))
    reply = await call(cloud, "4.0", **kilo_request(2))
    assert sorted(reply, key=str) == [{"host": n, "nodename": n, "limits": {}} for n in "ab"]
    assert await cloud.used() == {}


@pytest.mark.parametrize(
    "filter_properties",
    [
        {"force_hosts": ["small"]},
        {"retry": {"num_attempts": 2, "hosts": [["big", "big"]]}},
        {"group_updated": True, "group_policies": ["affinity"], "group_hosts": ["small"]},
        {"group_updated": True, "group_policies": ["anti-affinity"], "group_hosts": ["big"]},
    ],
    ids=["forced", "retry", "affinity", "anti-affinity"],
)
async def test_kilo_filter_properties_are_obeyed(start, filter_properties):
    cloud = await start(host("big", 64), host("small"))
    [chosen] = await call(cloud, "4.0", **kilo_request(**filter_properties))
    assert chosen["host"] == "small"


async def test_limits_left_over_from_a_failed_host_bind_no_other(start):
    cloud = await start(host("failed"), host("b"))
    retry = SchedulerRetries.after(2, [("failed", "failed")])
    assert await cloud.place(flavor(4), retry=retry, limits=SchedulerLimits(vcpu=2)) == "b"


async def test_group_with_only_the_old_list_of_policies_is_obeyed(start):
    cloud = await start(host("a", 64), host("b"))
    old = InstanceGroup(policies=["anti-affinity"], hosts=["a"], members=[])
    assert await cloud.select(spec(instance_group=old)) == [["b"]]


@pytest.mark.parametrize(("spec_version", "selection_version"), [("1.12", "1.0"), ("1.13", "1.1")])
async def test_caller_gets_the_selection_version_of_its_release(
    start, spec_version, selection_version
):
    cloud = await start(host("a"))
    old = spec().obj_to_primitive(target_version=spec_version)
    [[selection]] = await call(cloud, "4.5", spec_obj=old, instance_uuids=[new_uuid()], **OBJECTS)
    assert selection["nova_object.version"] == selection_version


async def test_alternates_need_both_flags(start):
    cloud = await start(host("a", 64), host("b"))
    args = {"spec_obj": spec(), "instance_uuids": None}
    assert len((await call(cloud, "4.5", return_objects=True, **args))[0]) == 1
    assert await call(cloud, "4.5", return_alternates=True, **args) == [
        {"host": "a", "nodename": "a", "limits": {}}
    ]


async def test_start_is_announced_always_and_end_only_on_success(start, monkeypatch):
    events = []

    async def record(notifier, context, event_type, payload):
        events.append(event_type.removeprefix("scheduler.select_destinations."))

    monkeypatch.setattr(Notifier, "info", record)
    cloud = await start(host("a", vcpus=1), oslo_messaging_notifications={"driver": "messagingv2"})
    await cloud.place()
    with pytest.raises(NoValidHost):
        await cloud.place()
    assert events == ["start", "end", "start"]


def with_data(**fields):
    primitive = spec().obj_to_primitive()
    primitive["nova_object.data"] |= fields
    return primitive


@pytest.mark.parametrize(
    ("args", "error", "named"),
    [
        ({}, InvalidRequest, "needs spec_obj"),
        ({"spec_obj": "small"}, InvalidRequest, "spec_obj"),
        ({"spec_obj": with_data(num_instances="two")}, InvalidRequest, "num_instances"),
        ({"spec_obj": with_data(num_instances=10_001)}, InvalidRequest, "1 to 10000 instances"),
        ({"spec_obj": with_data(), "instance_uuids": ["web"]}, InvalidRequest, "not a UUID"),
        ({"spec_obj": with_data() | {"nova_object.name": "Wish"}}, InvalidRequest, "Wish"),
        ({"spec_obj": with_data() | {"nova_object.version": "1.99"}}, ObjectTooNew, "1.99"),
        ({"spec_obj": with_data(), "colour": "red"}, RemoteError, "colour"),
    ],
)
async def test_bad_call_gets_a_named_error_and_the_scheduler_carries_on(start, args, error, named):
    cloud = await start(host("a"))
    with pytest.raises(error, match=named):
        await call(cloud, "4.5", **{"instance_uuids": None} | args)
    assert await cloud.used() == {}
    assert await cloud.place() == "a"


def places_in(value, path=()):
    children = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    )
    return [path] + [place for key, child in children for place in places_in(child, (*path, key))]


ODD_VALUES = [
    None,
    True,
    -1,
    0,
    2**40,
    1.5,
    "",
    "x" * 300,
    "nul\0",
    "主机",
    [],
    [None],
    [[]],
    {},
    {"a": 1},
]


@pytest.fixture
def loop_and_cloud(tmp_path):
    with asyncio.Runner() as runner:
        running = cloud_of(tmp_path, host("a", 10**6, 10**9, 10**6), only=["scheduler"])
        yield runner, runner.run(running.__aenter__())
        runner.run(running.__aexit__(None, None, None))


@settings(
    derandomize=True,
    max_examples=400,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.data())
def test_any_one_odd_value_gets_an_answer_or_a_named_error(loop_and_cloud, data):
    runner, cloud = loop_and_cloud
    rich = spec(
        flavor(specs={"resources:VCPU": "1"}),
        instance_group=group("soft-affinity", members=[new_uuid()], hosts=["a"]),
        scheduler_hints={"different_host": [new_uuid()]},
        retry=SchedulerRetries.after(2, [("b", "b")]),
    )
    primitive = orjson.loads(orjson.dumps(rich.obj_to_primitive()))
    primitive.pop("nova_object.changes")
    current = {"spec_obj": primitive, "instance_uuids": [new_uuid()], **OBJECTS}
    old = kilo_request(retry={"num_attempts": 2, "hosts": [["b", "b"]]}, scheduler_hints={"a": "b"})
    args = copy.deepcopy(current if data.draw(st.booleans()) else old)

    places = sorted(
        (place for place in places_in(args)[1:] if "nova_object.changes" not in place), key=str
    )
    *path, last = data.draw(st.sampled_from(places))
    parent = args
    for key in path:
        parent = parent[key]
    parent[last] = data.draw(st.sampled_from(ODD_VALUES))

    before = runner.run(cloud.used())
    try:
        assert runner.run(call(cloud, "4.5", **args))
    except KilonovaError:
        assert runner.run(cloud.used()) == before


@pytest.mark.parametrize("vcpus", [1, 1000], ids=["result", "failure"])
async def test_kilos_own_libraries_get_the_answer_and_then_the_ending(start, vcpus):
    cloud, replies = await start(host("a")), []
    args = kilo_request()
    args["request_spec"]["instance_type"]["vcpus"] = vcpus
    request = {"method": "select_destinations", "version": "4.0", "args": args}
    request |= {"_msg_id": "1", "_reply_q": "reply_kilo"}
    await cloud.transport.consume(
        Address(AddressKind.TOPIC, "reply_kilo"),
        lambda body, _: not replies.append(decode(body)),
        transient=True,
    )
    await cloud.transport.send(
        Address(AddressKind.TOPIC, "scheduler"), encode(request), queue_timeout=1
    )
    await eventually(lambda: len(replies) == 2)
    said = [(bool(each["result"]), bool(each["failure"]), each["ending"]) for each in replies]
    assert said == [(vcpus == 1, vcpus > 1, False), (False, False, True)]


async def test_kilo_move_is_not_refused_over_image_properties_that_no_rule_reads(start):
    cloud, args = await start(host("a")), kilo_request()
    properties = {"block_device_mapping": "[{u'boot_index': 0, u'snap", "os_type": "freebsd"}
    args["request_spec"]["image"]["properties"] = properties
    assert await call(cloud, "4.0", **args)
    properties["hw_cpu_policy"] = "sometimes"
    with pytest.raises(InvalidRequest, match="hw_cpu_policy"):
        await call(cloud, "4.0", **args)


@pytest.mark.parametrize(
    ("request_spec", "named"),
    [
        (spec(flavor(specs={f"resources:CUSTOM_{n}": "1" for n in range(513)})), "512 entries"),
        (spec(flavor(specs={"note": "x" * 140_000})), "131,072 bytes"),
        (spec(ignore_hosts=[f"host-{n:030}" for n in range(4000)]), "131,072 bytes"),
    ],
    ids=["many specs", "long spec", "many hosts"],
)
async def test_request_past_a_stated_size_is_refused(start, request_spec, named):
    cloud = await start(host("a"))
    with pytest.raises(InvalidRequest, match=named):
        await cloud.select(request_spec)
