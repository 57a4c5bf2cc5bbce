"""The buses that carry serialised messages between clients and servers.

Start with ``base.py``, which has the interface. ``memory.py`` implements it within one process, and
``rabbit/`` on RabbitMQ. ``open_transport`` chooses the one that ``transport_url`` names.
"""

from ...settings import Settings
from .base import Transport
from .memory import MemoryTransport
from .rabbit.transport import RabbitTransport


def open_transport(settings: Settings) -> Transport:
    """Return the configured bus. Entering it waits until the broker can be reached."""
    if settings.default.transport_url.startswith("memory:"):
        return MemoryTransport()
    return RabbitTransport(settings)
