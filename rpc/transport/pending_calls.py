"""The calls that are waiting for an answer."""

import asyncio
import logging
from typing import Any

from oslo_messaging import MessageDeliveryFailure, MessagingTimeout

from ...objects.errors import InvalidRequest
from ..wire.envelope import Json, decode, find_return_address
from ..wire.failures import load_failure

log = logging.getLogger(__name__)


class PendingCall:
    """One call. ``answer`` gets its result, its failure, or a timeout after too long a silence."""

    __slots__ = ("_result", "_silence", "_timer", "answer")

    def __init__(self) -> None:
        self.answer: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._result: Any = None
        self._silence: float | None = None
        self._timer: asyncio.TimerHandle | None = None

    def expect_news(self, silence: float | None) -> None:
        """Fail the call unless a heartbeat or the answer comes within ``silence`` seconds."""
        self._silence = silence
        if self._timer:
            self._timer.cancel()
        if silence is not None:
            self._timer = self.answer.get_loop().call_later(silence, self._fall_silent)

    def receive(self, reply: Json) -> None:
        if reply.get("failure"):
            self.fail(load_failure(reply["failure"]))
            return
        # Old servers send the result and the ending as two messages.
        if reply.get("result") is not None:
            self._result = reply["result"]
        if not reply.get("ending"):
            self.expect_news(self._silence)
        elif not self.answer.done():
            self.answer.set_result(self._result)

    def fail(self, error: Exception) -> None:
        if not self.answer.done():
            self.answer.set_exception(error)
            self.answer.exception()  # the caller may leave without looking

    def _fall_silent(self) -> None:
        self.fail(MessagingTimeout(f"no reply or heartbeat came for {self._silence:g} s"))


class PendingCalls:
    """Hands each message of the reply queue to the call that it answers."""

    def __init__(self) -> None:
        self._calls: dict[str, PendingCall] = {}

    def expect(self, msg_id: str) -> PendingCall:
        call = self._calls[msg_id] = PendingCall()
        return call

    def forget(self, msg_id: str) -> None:
        self._calls.pop(msg_id).expect_news(None)

    def abandon(self) -> None:
        for call in self._calls.values():
            call.fail(MessageDeliveryFailure("the transport was closed before the reply came"))

    def offer(self, body: bytes) -> bool:
        try:
            reply = decode(body)
        except InvalidRequest as error:
            if call := self._calls.get(find_return_address(body).get("_msg_id", "")):
                call.fail(MessageDeliveryFailure(f"the reply was refused: {error}"))
            else:
                log.warning("Dropped a reply: %s", error)
        else:
            if call := self._calls.get(str(reply.get("_msg_id"))):
                call.receive(reply)
        return True
