"""oslo.messaging's RPC and notifications, on asyncio."""

from .client import RpcClient
from .context import Context, current_request_id
from .dispatch import rpc_method
from .notifications.notifier import Notifier, SelectionNotifier
from .scheduler import SchedulerAPI
from .server import RpcServer
from .transport import open_transport
from .transport.base import Transport
from .transport.memory import MemoryTransport
from .wire.envelope import Json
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
