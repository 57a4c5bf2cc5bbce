"""The calls that are waiting for a reply."""

import asyncio
import logging
from typing import Any

from oslo_messaging import MessageDeliveryFailure, MessagingTimeout

from ...objects.errors import InvalidRequest
from ...objects.primitives import Json
from ..wire.envelope import decode, find_return_address
from ..wire.failures import load_failure

log = logging.getLogger(__name__)


class PendingCall:
    """One waiting call. ``outcome`` gets its result, its failure, or a heartbeat timeout."""

    __slots__ = ("_result", "_silence", "_timer", "outcome")

    def __init__(self) -> None:
        self.outcome: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._result: Any = None
        self._silence: float | None = None
        self._timer: asyncio.TimerHandle | None = None

    def expect_heartbeats(self, silence: float | None) -> None:
        """Fail the call unless a heartbeat or the reply comes within ``silence`` seconds."""
        self._silence = silence
        if self._timer:
            self._timer.cancel()
        if silence is not None:
            self._timer = self.outcome.get_loop().call_later(silence, self._time_out)

    def receive(self, reply: Json) -> None:
        """Take one message of the reply queue: a heartbeat, a result or a failure."""
        if reply.get("failure"):
            self.fail(load_failure(reply["failure"]))
            return
        # Old servers send the result and the ending as two messages.
        if reply.get("result") is not None:
            self._result = reply["result"]
        if not reply.get("ending"):
            self.expect_heartbeats(self._silence)
        elif not self.outcome.done():
            self.outcome.set_result(self._result)

    def fail(self, error: Exception) -> None:
        if not self.outcome.done():
            self.outcome.set_exception(error)
            self.outcome.exception()  # marks it as seen, in case the caller has left

    def _time_out(self) -> None:
        self.fail(MessagingTimeout(f"no reply or heartbeat came for {self._silence:g} s"))


class PendingCalls:
    """Hands each message of the reply queue to the call that it answers."""

    def __init__(self) -> None:
        self._calls: dict[str, PendingCall] = {}

    def expect(self, msg_id: str) -> PendingCall:
        """Register a call that is about to be sent."""
        call = self._calls[msg_id] = PendingCall()
        return call

    def forget(self, msg_id: str) -> None:
        self._calls.pop(msg_id).expect_heartbeats(None)

    def abandon(self) -> None:
        """Fail every waiting call, because the transport is closing."""
        for call in self._calls.values():
            call.fail(MessageDeliveryFailure("the transport was closed before the reply came"))

    def offer(self, body: bytes, _delivery: object) -> bool:
        """Take a message from the reply queue. It is always accepted."""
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
