"""Messages as other senders write them, sound and unsound."""

import json
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kilonova.objects.errors import Conflict, InvalidRequest, NoValidHost
from kilonova.rpc import Context
from kilonova.rpc.transport.base import Address, AddressKind
from kilonova.rpc.transport.rabbit.compression import decompress
from kilonova.rpc.wire.envelope import MAX_DEPTH, MAX_MESSAGE_BYTES, decode, encode
from kilonova.rpc.wire.failures import dump_failure, load_failure
from oslo_messaging import RemoteError
from oslo_messaging._drivers import common as oslo

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)
TOKEN = "gAAAAAB-live-token"


def request(args='{"value": 1}', **keys):
    keys = {"method": "echo", "version": "2.0", "_msg_id": "m", "_reply_q": "mine"} | keys
    text = f'{{"args": {args}, {json.dumps(keys | {"_context_auth_token": TOKEN})[1:]}'
    return json.dumps({"oslo.version": "2.0", "oslo.message": text}).encode()


@pytest.fixture
async def exchange(bus, desk, elapse):
    """Sends raw bodies to the server, and returns the replies."""
    replies = []
    await bus.consume(
        Address(AddressKind.REPLY, "mine"), lambda b, _: not replies.append(decode(b))
    )

    async def exchange(*bodies, wait=0):
        for body in bodies:
            await bus.publish(Address(AddressKind.TOPIC, "desk"), body)
        await elapse(wait)
        return replies

    return exchange


@seeded
@given(values)
def test_oslo_reads_our_envelope_and_we_read_its(value):
    message = {"args": value}
    assert oslo.deserialize_msg(json.loads(encode(message))) == message
    assert decode(json.dumps(oslo.serialize_msg(message)).encode()) == message
    assert decode(json.dumps(message).encode()) == message


@seeded
@given(st.integers(0, 150), st.integers(0, 8), st.binary(max_size=4))
def test_a_damaged_body_is_a_message_or_a_named_error(position, removed, inserted):
    body = request()
    try:
        assert isinstance(decode(body[:position] + inserted + body[position + removed :]), dict)
    except InvalidRequest as error:
        assert TOKEN not in str(error)


@seeded
@given(st.dictionaries(st.sampled_from(list(Context(operation="o", epoch=1).to_wire())), values))
def test_any_context_becomes_one_that_is_safe_to_log_and_send(keys):
    context = Context.from_wire(keys)
    assert context.request_id.isprintable()
    assert Context.from_wire(context.to_wire()) == context


def test_the_depth_limit_is_exact():
    def nested(depth):
        return b'{"a":' * depth + b"1" + b"}" * depth

    assert decode(nested(MAX_DEPTH))
    with pytest.raises(InvalidRequest, match="deeper"):
        decode(nested(MAX_DEPTH + 1))


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("[" * 200 + "]" * 200, "deeper"),
        ("[" * 5000 + "]" * 5000, "deeper"),
        ('"' + "x" * MAX_MESSAGE_BYTES + '"', "larger"),
        ('{"value": NaN}', "not JSON"),
        ("[]", "'args' must be"),
    ],
    ids=lambda value: value[:12],
)
async def test_a_bad_call_gets_a_named_error(exchange, args, cause):
    refusal, answer = await exchange(request(args), request())
    assert cause in json.loads(refusal["failure"])["message"]
    assert answer["result"] == 1


@pytest.mark.parametrize(
    "body",
    [b"\xff" + TOKEN.encode(), b"[]", b"{}", request(method="nothing\nforged", _msg_id=None)],
)
async def test_a_bad_message_with_no_caller_costs_one_log_line(exchange, caplog, body):
    assert [reply["result"] for reply in await exchange(body, request())] == [1]
    assert len(caplog.text.splitlines()) == 1
    assert TOKEN not in caplog.text


async def test_a_repeated_message_is_served_once(exchange):
    replies = await exchange(*(request(_unique_id=unique) for unique in "aab"))
    assert len(replies) == 2


@pytest.mark.parametrize(("timeout", "beats"), [(None, 0), (1, 0), (4, 2)])
async def test_only_a_caller_that_asks_gets_heartbeats(exchange, timeout, beats):
    replies = await exchange(request('{"seconds": 5}', method="nap", _timeout=timeout), wait=9)
    assert [reply["ending"] for reply in replies] == [False] * beats + [True]
    assert all(reply["failure"] is None for reply in replies)


def test_no_valid_host_has_the_form_that_nova_rebuilds():
    failure = json.loads(dump_failure(NoValidHost("full")))
    assert (failure["module"], failure["class"]) == ("nova.exception", "NoValidHost")
    assert failure["args"] == [failure["message"]] == ["No valid host was found. full"]
    assert (failure["kwargs"], failure["tb"]) == ({"reason": "full", "code": 500}, [])

    del failure["kilonova_lineage"]  # as a stock scheduler sends it
    assert load_failure(json.dumps(failure)).reason == "full"


def test_an_error_class_that_the_caller_lacks_becomes_its_ancestor():
    failure = json.loads(dump_failure(Conflict("no")))
    failure["class"] = "Newer"
    failure["kilonova_lineage"].insert(0, "kilonova.future.Newer")
    assert type(load_failure(json.dumps(failure))) is Conflict


@seeded
@given(values | st.dictionaries(st.sampled_from(["class", "message", "tb", "module"]), values))
def test_any_other_failure_is_a_remote_error(failure):
    assert isinstance(load_failure(json.dumps(failure)), RemoteError)


def test_a_compressed_body_is_not_expanded_past_the_limit():
    bomb = zlib.compress(bytes(MAX_MESSAGE_BYTES * 2), 1)
    assert len(decompress(bomb, "application/x-gzip")) == MAX_MESSAGE_BYTES + 1
