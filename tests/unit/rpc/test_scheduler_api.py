import asyncio

import pytest
from kilonova.objects import Selection
from kilonova.objects.errors import InvalidRequest
from kilonova.rpc import Context, SchedulerAPI
from kilonova.rpc.transport.base import Address, AddressKind
from kilonova.rpc.wire.envelope import decode, encode
from kilonova.settings import Settings

from .endpoints import small_spec

UUIDS = [f"5bf20614-0000-4000-8000-00000000000{n}" for n in (1, 2)]
OBJECTS = [[Selection(service_host=host, nodename=host)] for host in "ab"]
DICTS = [{"host": host, "nodename": host, "limits": {}} for host in "ab"]


async def listen(bus, kind):
    requests = asyncio.Queue()
    await bus.consume(Address(kind, "scheduler"), lambda b, _: not requests.put_nowait(decode(b)))
    return requests


@pytest.mark.parametrize("as_primitive", [False, True])
@pytest.mark.parametrize(
    ("cap", "version", "arguments", "result"),
    [
        (None, "4.5", "spec_obj instance_uuids return_objects return_alternates", OBJECTS),
        ("Pike", "4.4", "spec_obj instance_uuids", DICTS),
        ("4.3", "4.3", "spec_obj", DICTS),
        ("kilo", "4.0", "request_spec filter_properties", DICTS),
    ],
)
async def test_the_highest_version_under_the_cap_is_spoken(
    bus, cap, version, arguments, result, as_primitive
):
    requests = await listen(bus, AddressKind.TOPIC)
    spec = small_spec()
    asking = asyncio.create_task(
        SchedulerAPI(bus, Settings(), cap).select_destinations(
            Context(), spec.obj_to_primitive() if as_primitive else spec, UUIDS
        )
    )
    request = await requests.get()
    reply = {"result": result, "failure": None, "ending": True, "_msg_id": request["_msg_id"]}
    await bus.publish(Address(AddressKind.REPLY, request["_reply_q"]), encode(reply))

    assert [[each.service_host for each in choices] for choices in await asking] == [["a"], ["b"]]
    args = request["args"]
    assert (request["version"], list(args), request["_timeout"]) == (version, arguments.split(), 60)
    if "instance_uuids" not in args:
        sent = args.get("request_spec") or args["spec_obj"]["nova_object.data"]
        assert (sent["num_instances"], spec.num_instances) == (2, 1)


async def test_an_unknown_cap_is_refused_with_the_choices(bus):
    with pytest.raises(InvalidRequest, match=r"'pyke'.*pike"):
        SchedulerAPI(bus, Settings(), "pyke")


async def test_a_fanout_has_novas_argument_names(bus):
    requests = await listen(bus, AddressKind.FANOUT)
    await SchedulerAPI(bus, Settings()).sync_instance_info(Context(), "host1", UUIDS)
    request = await requests.get()
    assert request["args"] == {"host_name": "host1", "instance_uuids": UUIDS}
    assert request["version"] == "4.2"
    assert "_msg_id" not in request
