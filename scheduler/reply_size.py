"""An answer has to fit in one message. That is settled before anything is claimed for it."""

from ..objects.errors import InvalidRequest
from ..providers.index.index import Index
from ..rpc.wire.envelope import MAX_MESSAGE_BYTES, encode
from ..settings import Settings
from ..store.allocations.claims import Choices
from .reply import ReplyBuilder
from .request.select_request import SelectRequest

# The rest is for the envelope, and for names that change between the claim and the reply.
MAX_BYTES = MAX_MESSAGE_BYTES * 95 // 100
# So few Selections fit whatever they hold, given the limits on a request's groups and names.
_ALWAYS_FIT = 32


def within_a_message(
    choices: Choices, order: SelectRequest, index: Index, settings: Settings
) -> Choices:
    """Return the choices with as many alternates for each as there is room for."""
    if order.count * (1 + order.alternates) <= _ALWAYS_FIT:
        return choices
    replies = ReplyBuilder(index, order, settings)
    size = 0
    for rank in range(max(map(len, choices))):
        ranked = [each[rank] for each in choices if len(each) > rank]
        distinct = {id(candidate): candidate for candidate in ranked}  # alternates are shared
        sizes = {key: len(encode({"": [replies.selection(c)]})) for key, c in distinct.items()}
        size += sum(sizes[id(candidate)] for candidate in ranked)
        if size > MAX_BYTES and rank:
            return [each[:rank] for each in choices]
        if size > MAX_BYTES:
            raise InvalidRequest(
                f"The answer for {order.count:,} instances would not fit in a message of "
                f"{MAX_MESSAGE_BYTES:,} bytes, so none was placed. Ask for fewer at a time."
            )
    return choices
