"""The brokers that a transport URL lists, and connecting to one of them."""

import asyncio
import logging
import random
import ssl

import aio_pika
from aio_pika.abc import AbstractConnection
from aiormq.exceptions import ProbableAuthenticationError
from oslo_config.cfg import ConfigOpts
from oslo_messaging import TransportHost, TransportURL
from pydantic import ValidationError
from yarl import URL

from ....objects.errors import KilonovaError
from ....settings import Settings
from ....settings.sections.rabbit import RabbitSettings
from .frame_path import FramePath
from .message_path import MessagePath
from .plain_path import PlainPath

log = logging.getLogger(__name__)

CONNECT_TIMEOUT = 10.0


class Brokers:
    """Tries each broker in turn, and reports an outage once, however long it lasts."""

    def __init__(self, settings: Settings) -> None:
        url = TransportURL.parse(ConfigOpts(), settings.default.transport_url)
        self.options = _with_query(settings.oslo_messaging_rabbit, url.query)
        self._tls = _tls_context(self.options) if self.options.ssl else None
        hosts = url.hosts or [TransportHost()]
        self._urls = [self._amqp_url(host, url.virtual_host or "/") for host in hosts]
        self._reported: set[str] = set()

    async def connect(self, keep_trying: bool = True) -> tuple[AbstractConnection, MessagePath]:
        """Return a connection and its message path, as soon as a broker accepts one."""
        _quieten_libraries()
        options = self.options
        pause = options.rabbit_retry_interval
        while True:
            if options.kombu_failover_strategy == "shuffle":
                random.shuffle(self._urls)
            failures: dict[str, Exception] = {}
            for url in list(self._urls):
                try:
                    opened = await self._open(url)
                except Exception as error:
                    failures[_describe(url)] = error
                    self._urls.append(self._urls.pop(0))
                    continue
                if self._reported:
                    log.warning("Connected to RabbitMQ at %s", _describe(url))
                    self._reported.clear()
                return opened
            if not keep_trying:
                raise KilonovaError(f"Cannot connect to RabbitMQ at {_causes(failures)}.")
            self._report_failures(failures)
            await asyncio.sleep(min(pause, options.rabbit_interval_max))
            pause += options.rabbit_retry_backoff

    async def failures(self) -> dict[str, str]:
        """Log in to each broker once, and return why that failed where it did."""
        _quieten_libraries()
        causes = {}
        for url in self._urls:
            try:
                connection, _ = await self._open(url)
            except Exception as error:
                causes[_describe(url)] = _cause(error)
            else:
                await connection.close()
        return causes

    def report_loss(self, cause: str) -> None:
        log.error("Lost RabbitMQ at %s: %s. Reconnecting.", _describe(self._urls[0]), cause)
        self._reported.add("unreachable")

    async def _open(self, url: URL) -> tuple[AbstractConnection, MessagePath]:
        connection = aio_pika.Connection(url, ssl_context=self._tls)
        plain = self.options.kilonova_message_path == "aio-pika"
        messages = PlainPath(connection) if plain else FramePath(connection)
        try:
            # aio-pika's own timeout uses wait_for, which can lose a cancellation on Python 3.11.
            async with asyncio.timeout(CONNECT_TIMEOUT):
                await connection.connect()
        except BaseException:
            await connection.close()
            raise
        return connection, messages

    def _report_failures(self, failures: dict[str, Exception]) -> None:
        # A refused login needs a person, so it is reported even in the middle of an outage.
        refused = any(isinstance(e, ProbableAuthenticationError) for e in failures.values())
        kind = "refused" if refused else "unreachable"
        if kind not in self._reported:
            self._reported |= {kind, "unreachable"}
            log.error("Cannot connect to RabbitMQ at %s. Still trying.", _causes(failures))

    def _amqp_url(self, host: TransportHost, virtual_host: str) -> URL:
        server = URL.build(
            scheme="amqps" if self._tls else "amqp",
            user=host.username or "guest",
            password=host.password or "guest",
            host=(host.hostname or "localhost").strip("[]"),
            port=host.port or (5671 if self._tls else 5672),
        )
        return server.with_path(f"/{virtual_host}").with_query(
            heartbeat=self.options.heartbeat_timeout_threshold
        )


def _describe(url: URL) -> str:
    return f"rabbit://{url.raw_user}:***@{url.host_port_subcomponent}{url.raw_path}"


def _causes(failures: dict[str, Exception]) -> str:
    return "; ".join(f"{url} ({_cause(error)})" for url, error in failures.items())


def _cause(error: Exception) -> str:
    if isinstance(error, ProbableAuthenticationError):
        return "the user name or password was refused"
    if isinstance(error, TimeoutError):
        return f"no answer in {CONNECT_TIMEOUT:g} s"
    if "Connection.OpenOk" in str(error):
        return "the virtual host does not exist, is still starting, or is closed to this user"
    return " ".join(str(error).split()) or type(error).__name__


def _with_query(options: RabbitSettings, query: dict[str, str]) -> RabbitSettings:
    """Let the URL override options, as in ``?ssl=1``."""
    given = {name: value for name, value in query.items() if name in RabbitSettings.model_fields}
    try:
        return RabbitSettings.model_validate(options.model_dump() | given)
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"{part}: " for part in first["loc"])
        raise KilonovaError(f"in the query of transport_url, {place}{first['msg']}") from None


def _tls_context(options: RabbitSettings) -> ssl.SSLContext:
    reading = f"ssl_ca_file ({options.ssl_ca_file})"
    try:
        context = ssl.create_default_context(cafile=options.ssl_ca_file)
        if options.ssl_cert_file:
            reading = f"ssl_cert_file ({options.ssl_cert_file}) or its ssl_key_file"
            context.load_cert_chain(options.ssl_cert_file, options.ssl_key_file, password="")
    except OSError as error:
        raise KilonovaError(f"[oslo_messaging_rabbit] {reading} cannot be used: {error}") from None
    context.check_hostname = options.ssl_enforce_hostname_verification
    return context


def _quieten_libraries() -> None:
    # They log a traceback for each failed attempt, and whole frames when debugging.
    for name in ("aiormq.connection", "aiormq.channel", "aio_pika.connection"):
        logging.getLogger(name).addFilter(_is_resource_alarm)


def _is_resource_alarm(record: logging.LogRecord) -> bool:
    return "blocked" in str(record.msg)
