"""What differs between SQLite, PostgreSQL and MariaDB. MySQL counts as MariaDB here."""

import ssl
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine.interfaces import DBAPICursor

from ...settings import Settings, SettingsError, hide_password
from . import sessions

# A writer that stalls while it holds the revision row would stop every other one.
STALL_SECONDS = 20
_CONNECT_SECONDS = 5


@dataclass(frozen=True)
class Dialect:
    """One kind of database's driver, and the statements that begin a session or a transaction."""

    driver: str
    on_connect: tuple[str, ...]
    start_session: Callable[[DBAPICursor, Any, int], sessions.Session]
    begin_writing: tuple[str, ...]
    begin_snapshot: tuple[str, ...]
    stall_seconds: int = STALL_SECONDS
    logs_failed_statements: bool = False  # so none is sent that is expected to fail at times
    # Where a whole transaction is sent at once: SQL that is false after a long wait for a lock.
    has_not_waited: str | None = None


SQLITE = Dialect(
    driver="sqlite+aiosqlite",
    on_connect=("PRAGMA journal_mode = WAL", "PRAGMA synchronous = FULL"),
    start_session=sessions.start_sqlite,
    begin_writing=("BEGIN IMMEDIATE",),
    begin_snapshot=("BEGIN",),
)
POSTGRESQL = Dialect(
    driver="postgresql+asyncpg",
    on_connect=(),
    start_session=sessions.start_postgresql,
    begin_writing=("BEGIN ISOLATION LEVEL READ COMMITTED",),
    begin_snapshot=("BEGIN ISOLATION LEVEL REPEATABLE READ",),
    logs_failed_statements=True,
)
MARIADB = Dialect(
    driver="mysql+asyncmy",
    on_connect=(
        "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
        "SET sql_mode = 'TRADITIONAL'",
    ),
    start_session=sessions.start_mysql,
    begin_writing=("START TRANSACTION",),
    begin_snapshot=(
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
        "START TRANSACTION WITH CONSISTENT SNAPSHOT",
    ),
    # NOW is when the statement began, and SYSDATE is the present.
    has_not_waited="SYSDATE(6) < NOW(6) + INTERVAL 250000 MICROSECOND",
)
_BY_SCHEME = {
    "sqlite": SQLITE,
    "postgresql": POSTGRESQL,
    "postgres": POSTGRESQL,
    "mysql": MARIADB,
    "mariadb": MARIADB,
}


@dataclass(frozen=True)
class DatabaseAddress:
    """An operator's database URL, restated for the async driver."""

    dialect: Dialect
    url: sa.URL
    connect_args: dict[str, Any]
    shown: str  # safe to print

    @classmethod
    def from_settings(cls, settings: Settings) -> "DatabaseAddress":
        """Return the address of the store: a configured URL, or else a file in the state folder."""
        own = settings.kilonova_database.connection
        section = "kilonova_database" if own else "database"
        text = own or settings.database.connection
        text = text or f"sqlite:///{settings.default.state_path / 'kilonova.db'}"
        return cls.of(text, settings.origin(section, "connection") or f"[{section}] connection")

    @classmethod
    def of(cls, text: str, where: str) -> "DatabaseAddress":
        """Parse a URL. ``where`` names its origin, for an error to quote."""
        try:
            return cls._parse(text)
        except (sa.exc.ArgumentError, ValueError, OSError) as error:
            cause = "It is not a URL." if isinstance(error, sa.exc.ArgumentError) else error
            raise SettingsError(f"{where}: cannot use {hide_password(text)}. {cause}") from None

    @classmethod
    def _parse(cls, text: str) -> "DatabaseAddress":
        try:
            url = sa.make_url(text)
        except ValueError:  # its message would quote the part that is likely a password
            raise ValueError("Its port is not a number.") from None
        dialect = _BY_SCHEME.get(url.get_backend_name().lower())
        if dialect is None:
            raise ValueError("The URL must start with sqlite, postgresql, mysql or mariadb.")
        if url.database in (None, "", ":memory:"):
            raise ValueError("It must name a database, or for SQLite a file.")
        if dialect is SQLITE:
            url = url.set(database=str(Path(str(url.database)).expanduser()))
        options = {name: values[-1] for name, values in url.normalized_query.items()}
        arguments: dict[str, Any] = {}
        if dialect is POSTGRESQL:
            arguments = _postgresql_arguments(options)
        elif dialect is MARIADB:
            arguments = _mariadb_arguments(options)
        if options:
            raise ValueError(f"Its option {min(options)} is not supported.")
        return cls(
            dialect, url.set(drivername=dialect.driver, query={}), arguments, hide_password(text)
        )

    @property
    def file(self) -> Path | None:
        """The path of an SQLite database, or None for a database server."""
        return Path(str(self.url.database)) if self.dialect is SQLITE else None


def _postgresql_arguments(options: dict[str, str]) -> dict[str, Any]:
    """Take libpq's options out of ``options``. asyncpg reads them only from a DSN."""
    arguments: dict[str, Any] = {
        "async_creator_fn": sessions.connect_to_postgresql,
        "timeout": float(options.pop("connect_timeout", _CONNECT_SECONDS)),
    }
    options.pop("client_encoding", None)
    names = ("host", "port", "password", "application_name", "target_session_attrs")
    passed = {n: options.pop(n) for n in list(options) if n in names or n.startswith("ssl")}
    if passed:
        arguments["dsn"] = sa.URL.create("postgresql", query=passed).render_as_string()
    return arguments


def _mariadb_arguments(options: dict[str, str]) -> dict[str, Any]:
    """Take PyMySQL's options out of ``options``."""
    options.pop("charset", None)  # the tables are utf8mb4, whatever Nova's were
    for name in ("plugin", "binary_prefix"):  # DevStack's query counter, and a hint to PyMySQL
        options.pop(name, None)
    arguments: dict[str, Any] = {
        "charset": "utf8mb4",
        "connect_timeout": int(options.pop("connect_timeout", _CONNECT_SECONDS)),
        # Without TLS, MySQL 8's default login needs the server's key. PyMySQL asks for it too.
        "allow_public_key_retrieval": True,
    }
    for name in ("unix_socket", "read_default_file", "read_default_group", "password"):
        if name in options:
            arguments[name] = options.pop(name)
    if any(name.startswith("ssl_") for name in options):
        arguments["ssl"] = _mariadb_tls(options)
    return arguments


def _mariadb_tls(options: dict[str, str]) -> ssl.SSLContext:
    """Return a TLS context that always verifies the certificate, and its name if PyMySQL would."""
    context = ssl.create_default_context(
        cafile=options.pop("ssl_ca", None), capath=options.pop("ssl_capath", None)
    )
    if "ssl_cert" in options:
        context.load_cert_chain(options.pop("ssl_cert"), options.pop("ssl_key", None))
    check = "false" if options.pop("ssl_verify_cert", None) else "true"
    for name in ("ssl_check_hostname", "ssl_verify_identity"):
        check = options.pop(name, check)
    context.check_hostname = check.lower() not in ("false", "0", "no")
    return context
