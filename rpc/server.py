"""The RPC server, which runs the requests of a topic and sends their replies."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Coroutine, Iterable
from typing import Any, Self

from oslo_messaging import MessageDeliveryFailure, RPCDispatcherError

from ..objects.errors import InvalidRequest, KilonovaError
from ..objects.primitives import Json
from .caller import Caller
from .context import MAX_ID_LENGTH, Context, current_request_id
from .dispatch import BaseApi, Endpoint, bind
from .transport.base import Address, AddressKind, Delivery, Subscription, Transport
from .wire.envelope import decode, encode, find_return_address, new_id
from .wire.failures import dump_failure

log = logging.getLogger(__name__)

REPLY_TIMEOUT = 60.0
LAST_REPLIES_TIMEOUT = 5.0
MIN_MONITOR_TIMEOUT = 2
# A call may have spent most of its caller's patience in the queue, so the first one is sent early.
FIRST_HEARTBEAT = 2.0

# How many message ids a server remembers. A lost connection makes the broker deliver a busy
# queue's unacknowledged messages again; a host's own queue is quiet, and there are thousands.
REMEMBERED_SHARED = 1024
REMEMBERED_PRIVATE = 16


class RpcServer:
    """Serves endpoints in an ``async with`` block, at whose end it finishes the running requests.

    It reads the queue ``topic`` if ``shared``, ``topic.server`` if ``server`` is given, and the
    topic's fanout if ``fanout``. At most ``pool_size`` requests run at once; the rest wait on the
    bus. Without ``durable_backlog`` the queues are transient, whatever the broker's options.
    """

    def __init__(
        self,
        transport: Transport,
        endpoints: Iterable[Endpoint],
        *,
        topic: str,
        server: str | None = None,
        shared: bool = True,
        fanout: bool = False,
        pool_size: int = 1024,
        durable_backlog: bool = True,
    ) -> None:
        self._transport = transport
        self._endpoints = (*endpoints, BaseApi(topic))
        self._topic = topic
        self._addresses = [Address(AddressKind.TOPIC, f"{topic}.{server}")] if server else []
        if fanout:
            self._addresses.append(Address(AddressKind.FANOUT, topic))
        if shared:
            self._addresses.append(Address(AddressKind.TOPIC, topic))
        self._transient = not durable_backlog
        self._pool_size = pool_size
        self._running = 0
        self._accepting = False
        self._idle: asyncio.Event | None = None
        self._subscriptions: list[Subscription] = []
        self._tasks: set[asyncio.Task[object]] = set()
        self._seen: OrderedDict[str, None] = OrderedDict()
        self._remembered = REMEMBERED_SHARED if shared else REMEMBERED_PRIVATE

    async def __aenter__(self) -> Self:
        self._accepting = True
        try:
            for address in self._addresses:
                address.check()
                self._subscriptions.append(
                    await self._transport.consume(address, self._offer, transient=self._transient)
                )
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._accepting = False
        try:
            while self._subscriptions:
                await self._subscriptions.pop().cancel()
            if self._running:
                self._idle = asyncio.Event()
                await self._idle.wait()
            if self._tasks:
                await asyncio.wait(self._tasks, timeout=LAST_REPLIES_TIMEOUT)
        finally:
            for task in self._tasks:
                task.cancel()

    def _offer(self, body: bytes, delivery: Delivery) -> bool:
        if not self._accepting or self._running >= self._pool_size:
            return False
        try:
            request = decode(body)
        except InvalidRequest as error:
            caller = find_return_address(body)
            self._spawn(self._reply(caller, self._refusal(caller, error)))
            return True
        if not self._is_repeat(request):
            self._running += 1
            self._spawn(self._serve(request, Caller(request, delivery)))
        return True

    def _is_repeat(self, request: Json) -> bool:
        """Return whether this request was seen recently, and remember it."""
        unique_id = request.get("_unique_id")
        if not isinstance(unique_id, str):
            return False
        key = f"{unique_id} {request.get('_msg_id')}"[:128]
        if key in self._seen:
            return True
        self._seen[key] = None
        if len(self._seen) > self._remembered:
            self._seen.popitem(last=False)
        return False

    def _spawn(self, work: Coroutine[Any, Any, object]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _serve(self, request: Json, caller: Caller) -> None:
        context = Context.from_wire(request, caller.has_given_up if _is_call(request) else None)
        current_request_id.set(context.request_id)
        heartbeat = _Heartbeat(self, request, caller)
        try:
            reply = await self._run(context, request)
        finally:
            heartbeat.stop()
            self._free_slot()
        if reply and _wants_two_replies(request):
            await self._reply_in_two(request, reply)
        else:
            await self._reply(request, reply)

    async def _reply_in_two(self, request: Json, body: bytes) -> None:
        reply = decode(body)
        if reply["result"] is not None or reply["failure"] is not None:  # else it is a heartbeat
            await self._reply(request, encode(reply | {"ending": False}))
        await self._reply(request, _encode_reply(request))

    async def _run(self, context: Context, request: Json) -> bytes | None:
        try:
            method, args = bind(self._endpoints, request)
        except (KilonovaError, RPCDispatcherError, TypeError) as error:
            return self._refusal(request, error)
        except Exception as error:
            log.exception("Could not read a request on %s", self._topic)
            return _encode_reply(request, error=error)
        try:
            context.check_caller()
            return _encode_reply(request, await method(context, **args))
        except KilonovaError as error:
            if not _is_call(request):
                log.info("%s.%s was refused: %r", self._topic, request["method"], error)
            return _encode_reply(request, error=error)
        except Exception as error:
            log.exception("%s.%s failed", self._topic, request["method"])
            return _encode_reply(request, error=error)

    def _refusal(self, request: Json, error: Exception) -> bytes | None:
        if not _is_call(request):
            log.warning("Dropped a message on %s: %s", self._topic, error)
        return _encode_reply(request, error=error)

    def _free_slot(self) -> None:
        if self._running == self._pool_size:
            for subscription in self._subscriptions:
                subscription.resume()
        self._running -= 1
        if self._idle and not self._running:
            self._idle.set()

    async def _reply(self, request: Json, body: bytes | None) -> bool:
        """Send a reply, if there is one, and say whether the bus took it."""
        if body is None:
            return False
        address = Address(AddressKind.REPLY, request["_reply_q"])
        try:
            async with asyncio.timeout(REPLY_TIMEOUT):
                await self._transport.send(address, body, queue_timeout=REPLY_TIMEOUT)
        except (TimeoutError, MessageDeliveryFailure, KilonovaError) as error:
            cause = str(error) or "the broker or the caller's queue is gone"
            log.warning("Dropped a reply to %r: %s", address.name[:60], cause)
            return False
        return True


class _Heartbeat:
    """Tells a caller that asked for it, twice in each ``_timeout``, that its call is running."""

    __slots__ = ("_caller", "_request", "_server", "_timer")

    def __init__(self, server: RpcServer, request: Json, caller: Caller) -> None:
        self._server = server
        self._request = request
        self._caller = caller
        self._timer: asyncio.TimerHandle | None = None
        if caller.silence and caller.silence >= MIN_MONITOR_TIMEOUT:
            interval = min(caller.silence / 2, 3600)
            self._arm(min(interval, FIRST_HEARTBEAT), interval)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _arm(self, delay: float, interval: float) -> None:
        self._timer = asyncio.get_running_loop().call_later(delay, self._beat, interval)

    def _beat(self, interval: float) -> None:
        self._server._spawn(self._send())
        self._arm(interval, interval)

    async def _send(self) -> None:
        if await self._server._reply(self._request, _encode_reply(self._request, ending=False)):
            self._caller.note_heartbeat()


def _is_call(request: Json) -> bool:
    msg_id, queue = request.get("_msg_id"), request.get("_reply_q")
    return isinstance(msg_id, str) and isinstance(queue, str) and len(msg_id) <= MAX_ID_LENGTH


def _wants_two_replies(request: Json) -> bool:
    """Return whether the caller needs the result and the ending in separate messages.

    Kilo's oslo.messaging reads nothing from the message that ends a reply, and later ones take
    either form. A library of Kilo's age is recognised by the keys that its requests lack.
    """
    return (
        request.get("version") in ("4.0", "4.1", "4.2")
        and "_timeout" not in request
        and "_context_is_admin_project" not in request
    )


def _encode_reply(
    request: Json, result: Any = None, *, error: Exception | None = None, ending: bool = True
) -> bytes | None:
    if not _is_call(request):
        return None
    return encode(
        {
            "result": result,
            "failure": None if error is None else dump_failure(error),
            "ending": ending,
            "_msg_id": request["_msg_id"],
            "_unique_id": new_id(),
        }
    )
