"""Chooses the transport that ``transport_url`` names."""

from ..objects.errors import KilonovaError
from ..settings import Settings
from .memory import MemoryTransport
from .transport import Transport


def open_transport(settings: Settings) -> Transport:
    """Return the configured bus. Entering it waits until the broker can be reached."""
    scheme = settings.default.transport_url.partition("://")[0].strip().lower()
    if scheme == "memory":
        return MemoryTransport()
    raise KilonovaError("[DEFAULT] transport_url must start with rabbit:// or be memory://")
