"""The integration harness: private servers, and kilonova's commands as real processes.

Start at ``server`` for what every private server does, and at ``services`` for running kilonova.
"""

from .databases import DatabaseServer, MariaDB, MySQL, PostgreSQL
from .galera import Galera
from .haproxy import HAProxy
from .pgbouncer import PgBouncer
from .process import Process
from .rabbitmq import RabbitMQ, TlsTransport
from .server import MissingProgram, PrivateServer, free_port
from .services import Services
from .waiting import eventually, wait_until

__all__ = [
    "DatabaseServer",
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
    "Services",
    "TlsTransport",
    "eventually",
    "free_port",
    "wait_until",
]
