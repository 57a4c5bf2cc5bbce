"""What a server can tell about whether a call's sender is still waiting for the answer."""

import asyncio
import math

from ..objects.primitives import Json
from .transport.base import Delivery

# No call is judged before it is this old, so one that is answered promptly costs nothing here.
MIN_AGE = 1.0


class Caller:
    """The sender of one call, and the timeouts that it has declared.

    They are counted on this machine's clock, from the call's arrival. The caller began to count
    earlier, so it may have given up without this showing.
    """

    __slots__ = ("_delivery", "_last_heard", "_timeout", "silence")

    def __init__(self, request: Json, delivery: Delivery) -> None:
        self._delivery = delivery
        self._last_heard = delivery.arrived
        self._timeout = _seconds(request.get("_kilonova_timeout"))
        self.silence = _seconds(request.get("_timeout"))  # how long it waits for a heartbeat

    def has_given_up(self) -> bool:
        now = asyncio.get_running_loop().time()
        if (age := now - self._delivery.arrived) < MIN_AGE:
            return False
        if self.silence and now - self._last_heard > self.silence:
            return True
        # oslo.messaging states a call's whole timeout only as the message's expiration.
        self._timeout = self._timeout or self._delivery.read_expiration() or math.inf
        return age > self._timeout

    def note_heartbeat(self) -> None:
        """Record that the bus has taken a heartbeat. One that is too late changes nothing."""
        if not self.has_given_up():
            self._last_heard = asyncio.get_running_loop().time()


def _seconds(value: object) -> float | None:
    return value if isinstance(value, int | float) and value > 0 else None
