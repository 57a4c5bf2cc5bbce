"""Calls that are byte for byte what Nova's client sends, at a fraction of its cost."""

import json
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from .fleet import Json
from .scenarios import RequestShape

ID = re.compile(rb"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32})")


@dataclass(frozen=True, slots=True)
class RecordedCall:
    """One message that is ready to be sent."""

    shape: RequestShape
    msg_id: bytes
    body: bytes


class Template:
    """A message recorded from Nova, cut open at each id that is new in every request."""

    def __init__(self, shape: RequestShape, envelope: Json, uuids: Sequence[str]) -> None:
        message = json.loads(envelope["oslo.message"])
        request_id = message["_context_request_id"].removeprefix("req-")
        self._shape = shape
        self._msg_id = message["_msg_id"].encode()
        self._reply_id = message["_reply_q"].removeprefix("reply_").encode()
        self._hex_ids = (self._msg_id, message["_unique_id"].encode())
        self._uuids = [each.encode() for each in (request_id, *uuids)]
        fresh = {*self._uuids, *self._hex_ids, self._reply_id}
        first, *rest = ID.split(json.dumps(envelope).encode())
        # The ids that stay, such as a large group's members, are joined to the text around them.
        pieces = [[first]]
        for id_, text in zip(rest[::2], rest[1::2], strict=True):
            if id_ in fresh:
                pieces += [[id_], [text]]
            else:
                pieces[-1] += [id_, text]
        self._parts = [b"".join(each) for each in pieces]

    def fill(self, rng: random.Random, reply_id: bytes) -> RecordedCall:
        new = {old: _uuid(rng) for old in self._uuids}
        new |= {old: b"%032x" % rng.getrandbits(128) for old in self._hex_ids}
        new[self._reply_id] = reply_id
        parts = self._parts.copy()
        parts[1::2] = [new[old] for old in parts[1::2]]
        return RecordedCall(self._shape, new[self._msg_id], b"".join(parts))


def calls(
    templates: Mapping[RequestShape, Template],
    shapes: Sequence[RequestShape],
    seed: str,
    reply_id: bytes,
) -> Iterator[RecordedCall]:
    """An endless series of calls. Equal seeds give equal requests, for the same instances."""
    rng = random.Random(seed)
    choices = [templates[shape] for shape in shapes]
    while True:
        yield rng.choice(choices).fill(rng, reply_id)


def _uuid(rng: random.Random) -> bytes:
    x = b"%030x" % rng.getrandbits(120)
    return b"%s-%s-4%s-8%s-%s" % (x[:8], x[8:12], x[12:15], x[15:18], x[18:])
