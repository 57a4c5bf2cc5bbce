"""Private servers and real kilonova processes, for the tests and the benchmark."""

from .databases import Database, MariaDB, PostgreSQL
from .process import Process
from .rabbitmq import RabbitMQ, TlsTransport
from .server import MissingProgram, Server, free_port
from .services import Services
from .waiting import eventually, wait_until

__all__ = [
    "Database",
    "MariaDB",
    "MissingProgram",
    "PostgreSQL",
    "Process",
    "RabbitMQ",
    "Server",
    "Services",
    "TlsTransport",
    "eventually",
    "free_port",
    "wait_until",
]
