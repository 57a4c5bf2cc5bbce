import asyncio
from dataclasses import replace

import pytest
from kilonova.objects.errors import InvalidRequest, NoValidHost
from kilonova.rpc import Context, RpcClient, RpcServer
from oslo_messaging import MessagingTimeout, RemoteError, RPCVersionCapError

from .endpoints import Crowded, Desk, Shelf


def call(client, method, options=None, **args):
    options = {"version": "2.0"} | (options or {})
    return asyncio.create_task(client.call(Context(), method, args, **options))


async def test_arguments_arrive_as_their_annotated_types(desk, client):
    shelf = Shelf(frozenset({"B", "A"}), {"VCPU": 2})
    assert await call(client, "stock", shelf=shelf) == {"traits": ["A", "B"], "sizes": {"VCPU": 2}}
    assert desk.notes == [shelf]


async def test_a_newer_senders_extra_field_is_ignored(desk, client):
    await call(client, "stock", shelf={"traits": [], "sizes": {}, "colour": "red"})
    assert desk.notes == [Shelf(frozenset(), {})]


@pytest.mark.parametrize(
    ("args", "named"),
    [
        ({"shelf": {"traits": [], "sizes": {"VCPU": "secret"}}}, "shelf.sizes.VCPU"),
        ({"shelf": {"traits": [], "sizes": {}}, "count": True}, "count"),
        ({"shelf": "secret"}, "shelf"),
    ],
)
async def test_a_wrong_type_names_the_argument_but_not_its_value(desk, client, args, named):
    with pytest.raises(InvalidRequest, match=f"argument '{named}'") as caught:
        await call(client, "stock", **args)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("method", "options", "args", "expected"),
    [
        ("echo", {}, {}, "TypeError"),
        ("echo", {}, {"value": 1, "extra": 2}, "TypeError"),
        ("unmarked", {}, {}, "NoSuchMethod"),
        ("__init__", {}, {}, "NoSuchMethod"),
        ("echo", {"version": "2.4"}, {"value": 1}, "UnsupportedVersion"),
        ("echo", {"version": "1.0"}, {"value": 1}, "UnsupportedVersion"),
        ("echo", {"version": "two"}, {"value": 1}, "UnsupportedVersion"),
        ("echo", {"namespace": "other"}, {"value": 1}, "UnsupportedVersion"),
    ],
)
async def test_a_request_that_fits_no_method_is_refused_by_name(
    desk, client, method, options, args, expected
):
    with pytest.raises(RemoteError) as caught:
        await call(client, method, options, **args)
    assert caught.value.exc_type == expected


async def test_expected_errors_arrive_as_their_own_class_and_are_not_logged(desk, client, caplog):
    with pytest.raises(NoValidHost) as caught:
        await call(client, "fail", how="full")
    assert caught.value.reason == "all 3 hosts are full"
    with pytest.raises(Crowded, match=r"^host1 has 9 guests$"):
        await call(client, "fail", how="crowded")
    assert not caplog.records


async def test_a_bug_is_logged_and_arrives_as_a_remote_error(desk, client, caplog):
    with pytest.raises(RemoteError, match="ZeroDivisionError oops"):
        await call(client, "fail", how="bug")
    assert "desk.fail failed" in caplog.text


async def test_the_context_reaches_the_handler_and_its_logs(desk, client):
    context = Context(user_id="u", project_id="p", is_admin=True, operation="op", epoch=0)
    assert await client.call(context, "whoami", {}, version="2.0") == context.request_id
    assert desk.notes[0].msg_id
    assert replace(desk.notes[0], msg_id=None) == context


async def test_every_server_answers_ping(desk, client):
    options = {"namespace": "baseapi", "version": "1.0", "server": "one"}
    assert await call(client, "ping", options, arg=7) == {"service": "desk", "arg": 7}


async def test_a_version_above_the_cap_is_not_sent(desk, client):
    client.version_cap = "2.1"
    assert client.can_send_version("2.1")
    with pytest.raises(RPCVersionCapError):
        await call(client, "echo", {"version": "2.2"}, value=1)


async def test_servers_compete_for_the_topic_and_all_hear_a_fanout(bus, desk, client, elapse):
    other = Desk()
    async with RpcServer(bus, [other], topic="desk", fanout=True):
        await asyncio.gather(*(call(client, "note", value=n) for n in range(4)))
        await client.cast(Context(), "note", {"value": "all"}, version="2.0", fanout=True)
        await elapse(0)
    assert (desk.notes, other.notes) == ([0, 2, "all"], [1, 3, "all"])


async def test_a_message_waits_for_a_server_until_it_expires(bus, client, elapse):
    await client.cast(Context(), "note", {"value": "stale"}, version="2.0", expires=2)
    await client.cast(Context(), "note", {"value": "kept"}, version="2.0", expires=9)
    await elapse(3)
    async with RpcServer(bus, [desk := Desk()], topic="desk"):
        await elapse(0)
    assert desk.notes == ["kept"]


async def test_leaving_finishes_the_work_in_hand_and_leaves_the_rest(bus, client, elapse):
    server = await RpcServer(bus, [first := Desk()], topic="desk", pool_size=2).__aenter__()
    calls = [call(client, "hold", value=n) for n in range(3)]
    await elapse(0)
    leaving = asyncio.create_task(server.__aexit__())
    await elapse(30)
    assert not leaving.done()
    first.release.set()
    await leaving
    assert (first.notes, await calls[0], await calls[1]) == ([0, 1], 0, 1)

    async with RpcServer(bus, [second := Desk()], topic="desk"):
        second.release.set()
        assert await calls[2] == 2


async def test_heartbeats_keep_a_long_call_alive_until_its_whole_timeout(desk, client, elapse):
    options = {"monitor_timeout": 4, "timeout": 30}
    finished, too_long = (call(client, "nap", options, seconds=s) for s in (20, 35))
    await elapse(36)
    assert await finished == "rested"
    with pytest.raises(MessagingTimeout, match="within 30 s"):
        await too_long


async def test_silence_ends_a_monitored_call_early(bus, elapse):
    waiting = call(RpcClient(bus, topic="nobody"), "echo", {"monitor_timeout": 4, "timeout": 30})
    await elapse(5)
    with pytest.raises(MessagingTimeout, match="heartbeat"):
        waiting.result()
