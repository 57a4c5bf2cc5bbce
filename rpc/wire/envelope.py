"""The bytes of a message: JSON, as a string, inside oslo.messaging's JSON envelope."""

import os
import re
from collections.abc import Mapping, Set
from typing import Any

import orjson
from pydantic import BaseModel

from ...objects.errors import InvalidRequest
from ...objects.primitives import Json

# Just under the 16 MiB past which RabbitMQ 4 closes the publisher's channel.
MAX_MESSAGE_BYTES = 16_000_000
MAX_DEPTH = 100

_OPTIONS = orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY
_RETURN_ADDRESS = re.compile(rb'"(_msg_id|_reply_q)\\?": ?\\?"([\w.:-]{1,255})\\?"')


def new_id() -> str:
    """Return 32 random hex digits."""
    return os.urandom(16).hex()


def encode(message: Mapping[str, Any], *, envelope: bool = True) -> bytes:
    """Serialise a message, or raise InvalidRequest if it is too large to send."""
    body = orjson.dumps(message, _to_json, _OPTIONS)
    if envelope:
        body = b'{"oslo.version":"2.0","oslo.message":%b}' % orjson.dumps(body.decode())
    _check_size(body)
    return body


def decode(body: bytes) -> Json:
    """Parse a message, or raise InvalidRequest. The error never quotes the body."""
    _check_size(body)
    message = _parse(body)
    if "oslo.message" in message and "oslo.version" in message:
        if message["oslo.version"] != "2.0":
            raise InvalidRequest("the message's envelope is not of version 2.0")
        text = message["oslo.message"]
        if not isinstance(text, str):
            raise InvalidRequest("the envelope's oslo.message is not a string")
        message = _parse(text)
        brackets = text.count("{") + text.count("[")
    else:
        brackets = body.count(b"{") + body.count(b"[")
    # Counting is far cheaper than walking, and settles it for nearly every message.
    if brackets > MAX_DEPTH:
        _check_depth(message)
    return message


def find_return_address(body: bytes) -> Json:
    """Pick ``_msg_id`` and ``_reply_q`` out of a body that ``decode`` refused."""
    # Senders put them before or after the arguments, so the middle can be skipped.
    ends = body[:8192] + body[-65536:]
    return {key.decode(): value.decode() for key, value in _RETURN_ADDRESS.findall(ends)}


def _parse(text: bytes | str) -> Json:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg or "recursion" in error.msg:
            raise _too_deep() from None
        raise InvalidRequest(f"the message is not JSON: {error.msg}, at {error.pos}") from None
    if not isinstance(value, dict):
        raise InvalidRequest("the message is not a JSON object")
    return value


def _check_size(body: bytes) -> None:
    if len(body) > MAX_MESSAGE_BYTES:
        raise InvalidRequest(f"the message is larger than the limit of {MAX_MESSAGE_BYTES:,} bytes")


def _check_depth(message: Json) -> None:
    level: list[Any] = [message]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for node in level
            for child in (node.values() if type(node) is dict else node)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return
    raise _too_deep()


def _too_deep() -> InvalidRequest:
    return InvalidRequest(f"the message is nested deeper than the limit of {MAX_DEPTH} levels")


def _to_json(value: Any) -> Any:
    if hasattr(value, "obj_to_primitive"):
        return value.obj_to_primitive()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        return sorted(value, key=str)  # equal sets make equal bytes
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True)
    raise TypeError
