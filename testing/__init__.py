"""The integration harness: clouds for tests, private servers, and kilonova's commands as processes.

Start at ``cloud``, which the pytest plugin's fixtures give. ``server`` has what every private
server does, and ``services`` runs kilonova's commands.
"""

import importlib
from typing import TYPE_CHECKING

from .databases import DatabaseServer, MariaDB, MySQL, PostgreSQL
from .deployment import Deployment
from .galera import Galera
from .haproxy import HAProxy
from .pgbouncer import PgBouncer
from .process import Process
from .rabbitmq import RabbitMQ, RabbitMQCluster, TlsTransport
from .server import MissingProgram, PrivateServer, free_port
from .services import Services, all_ready
from .waiting import eventually, wait_until

if TYPE_CHECKING:
    from .cloud import Cloud
    from .rabbitmq_cloud import RabbitMQCloud

__all__ = [
    "Cloud",
    "DatabaseServer",
    "Deployment",
    "Galera",
    "HAProxy",
    "MariaDB",
    "MissingProgram",
    "MySQL",
    "PgBouncer",
    "PostgreSQL",
    "PrivateServer",
    "Process",
    "RabbitMQ",
    "RabbitMQCloud",
    "RabbitMQCluster",
    "Services",
    "TlsTransport",
    "all_ready",
    "eventually",
    "free_port",
    "wait_until",
]


def __getattr__(name: str) -> object:
    """Import a cloud on first use, since that loads every service and takes seconds."""
    if module := {"Cloud": ".cloud", "RabbitMQCloud": ".rabbitmq_cloud"}.get(name):
        return getattr(importlib.import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
