"""oslo.messaging's RPC and notifications, on asyncio."""

from .client import RpcClient
from .connect import open_transport
from .context import Context, current_request_id
from .dispatch import rpc_method
from .envelope import Json
from .failures import RPC_FAILURES
from .memory import MemoryTransport
from .notifier import Notifier, SelectionNotifier
from .scheduler import SchedulerAPI
from .server import RpcServer
from .transport import Transport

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
