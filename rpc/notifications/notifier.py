"""Sending notifications, in the form that oslo.messaging's listeners read."""

import asyncio
import logging
import re
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal

from oslo_messaging import MessageDeliveryFailure

from ...objects import RequestSpec
from ...objects.errors import KilonovaError
from ...objects.primitives import Json
from ...settings import Settings
from ..context import Context
from ..transport.base import Address, AddressKind, Transport
from ..wire.envelope import encode, new_id
from .payloads import unversioned_payload, versioned_payload

log = logging.getLogger(__name__)

SEND_TIMEOUT = 2.0
_USES_ENVELOPE = {"messagingv2": True, "messaging": False}
_LOGINS_AND_QUERY = re.compile(r"(?<=[/,])[^/,]*@|/*(\?.*)?$")  # of a transport URL


class Notifier:
    """Sends one publisher's notifications to ``topics``, by default the unversioned ones."""

    def __init__(
        self,
        transport: Transport,
        settings: Settings,
        publisher: str,
        topics: Sequence[str] | None = None,
    ) -> None:
        options = settings.oslo_messaging_notifications
        self._transport = transport
        self._publisher = publisher
        self._addresses = [
            Address(AddressKind.NOTIFICATION, f"{topic}.info")
            for topic in (options.topics if topics is None else topics)
        ]
        self._envelopes = [_USES_ENVELOPE[d] for d in options.driver if d in _USES_ENVELOPE]
        self._failing = False
        self.enabled = bool(self._addresses and self._envelopes)

    async def info(self, context: Context, event_type: str, payload: Json) -> None:
        """Send a notification. If the bus fails, that is logged once and never raised."""
        message = {
            "message_id": str(uuid.uuid4()),
            "publisher_id": self._publisher,
            "event_type": event_type,
            "priority": "INFO",
            "payload": payload,
            "timestamp": f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f}",
            **context.to_wire(),
        }
        try:
            async with asyncio.timeout(SEND_TIMEOUT):
                for envelope in self._envelopes:
                    for address in self._addresses:
                        body = encode(message | {"_unique_id": new_id()}, envelope=envelope)
                        await self._transport.send(address, body, queue_timeout=0)
        except (TimeoutError, MessageDeliveryFailure, KilonovaError) as error:
            if not self._failing:
                log.warning("Notifications are being lost: %s", str(error) or "the bus is away")
            self._failing = True
        else:
            self._failing = False


class SelectionNotifier:
    """Announces the start and end of ``select_destinations``, in the configured formats."""

    def __init__(self, transport: Transport, settings: Settings) -> None:
        host, options = settings.default.host, settings.notifications
        formats = {
            "unversioned": (
                Notifier(transport, settings, f"scheduler.{host}"),
                unversioned_payload,
            ),
            "versioned": (
                Notifier(
                    transport,
                    settings,
                    f"nova-scheduler:{host}",
                    options.versioned_notifications_topics,
                ),
                versioned_payload,
            ),
        }
        self._formats = [
            (notifier, payload)
            for name, (notifier, payload) in formats.items()
            if notifier.enabled and options.notification_format in (name, "both")
        ]
        wanted, ours = (
            _LOGINS_AND_QUERY.sub("", url or settings.default.transport_url)
            for url in (settings.oslo_messaging_notifications.transport_url, None)
        )
        if self._formats and wanted != ours:
            # On the broker of RPC nobody would read them, and their queue would grow for ever.
            log.warning(
                "No notifications are sent, as [oslo_messaging_notifications] transport_url"
                " names another broker or virtual host than [DEFAULT] transport_url."
            )
            self._formats = []
        self.enabled = bool(self._formats)
        for driver in settings.oslo_messaging_notifications.driver:
            if driver not in (*_USES_ENVELOPE, "noop"):
                log.warning(
                    "[oslo_messaging_notifications] driver %r is ignored:"
                    " kilonova has messagingv2, messaging and noop",
                    driver,
                )

    async def notify(
        self, context: Context, phase: Literal["start", "end"], spec: RequestSpec
    ) -> None:
        if self.enabled:
            primitive = spec.obj_to_primitive()
            for notifier, payload in self._formats:
                event_type = f"scheduler.select_destinations.{phase}"
                await notifier.info(context, event_type, payload(primitive))
