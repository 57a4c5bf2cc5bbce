"""RPC and notifications in oslo.messaging's wire format, on asyncio.

Start with ``client.py`` and ``server.py``, which send and serve a request. ``dispatch.py`` finds
the method that a request names. Each service's typed client has a file: ``scheduler.py``,
``conductor.py``, ``hosts.py``, ``compute.py`` and ``diagnostics.py``. ``levels.py`` decides which
versions they may send. ``wire/`` turns messages into bytes, and ``transport/`` carries them.
"""

from ..objects.primitives import Json
from .client import RpcClient
from .context import Context, current_request_id
from .dispatch import rpc_method
from .notifications.notifier import Notifier, SelectionNotifier
from .scheduler import SchedulerAPI
from .server import RpcServer
from .transport import open_transport
from .transport.base import Transport
from .transport.memory import MemoryTransport
from .wire.failures import RPC_FAILURES

__all__ = [
    "RPC_FAILURES",
    "Context",
    "Json",
    "MemoryTransport",
    "Notifier",
    "RpcClient",
    "RpcServer",
    "SchedulerAPI",
    "SelectionNotifier",
    "Transport",
    "current_request_id",
    "open_transport",
    "rpc_method",
]
