"""Private PostgreSQL, MariaDB and MySQL servers. Commits are durable, as they are in production."""

import itertools
import os
import pwd
import signal
from abc import abstractmethod
from pathlib import Path
from typing import Any

from .process import Process
from .server import HOST, USER, MissingProgram, PrivateServer, find_program, run


def unprivileged() -> dict[str, Any]:
    """Return the options of ``Popen`` for a program that refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class DatabaseServer(PrivateServer):
    """A private SQL server, on which each test makes a database of its own."""

    scheme: str

    def __init__(self) -> None:
        super().__init__()
        self._numbers = itertools.count(1)

    @abstractmethod
    def query(self, sql: str, url: str | None = None) -> str:
        """Run SQL, in the URL's database if one is given, and return the rows as text."""

    def create_database(self, name: str | None = None) -> str:
        """Return the URL of a new, empty database."""
        name = name or f"kilonova_{next(self._numbers)}"
        self.query(f"CREATE DATABASE {name}")
        return f"{self.scheme}://{USER}:{self.password}@{HOST}:{self.port}/{name}"


class PostgreSQL(DatabaseServer):
    """A private PostgreSQL server."""

    scheme = "postgresql"
    ready_text = "ready to accept connections"
    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave

    def __init__(self) -> None:
        super().__init__()
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self._initdb, self._postgres, self._psql = (
            find_program(name, "postgresql", debian) for name in ("initdb", "postgres", "psql")
        )
        self._account = unprivileged()

    def _prepare(self) -> None:
        password_file = self.folder / "password"
        password_file.write_text(self.password)
        if self._account:
            for path in (self.folder, password_file):
                os.chown(path, self._account["user"], self._account["group"])
        login = [f"--username={USER}", f"--pwfile={password_file}", "--auth=scram-sha-256"]
        run(
            [self._initdb, "--pgdata=data", "--encoding=UTF8", "--locale=C", "--no-sync", *login],
            cwd=self.folder,
            **self._account,
        )

    def _launch(self, log: Path) -> Process:
        command = [
            self._postgres,
            *("-D", self.folder / "data"),
            f"--listen_addresses={HOST}",
            f"--port={self.port}",
            "--unix_socket_directories=",
            "--max_connections=300",
        ]
        return Process(command, log, env={"LC_ALL": "C"}, **self._account)

    def query(self, sql: str, url: str | None = None) -> str:
        name = url.rpartition("/")[2] if url else "postgres"
        login = [f"--host={HOST}", f"--port={self.port}", f"--username={USER}", f"--dbname={name}"]
        command = [self._psql, "--no-psqlrc", "--no-align", "--tuples-only", *login, "-c", sql]
        return run(command, env={"PGPASSWORD": self.password}).strip()


class _MySQLFamily(DatabaseServer):
    """What MariaDB and MySQL share: their options, and their client's."""

    scheme = "mysql+pymysql"
    _server: Path
    _client: Path

    def __init__(self, *options: str) -> None:
        """`options` are added to the server's command line."""
        super().__init__()
        self._options = options

    @abstractmethod
    def _install(self) -> None:
        """Make the data folder."""

    def close(self) -> None:
        if self._process:
            self._process.kill()  # an orderly stop takes seconds, to save what is about to go
        super().close()

    def _shared_options(self) -> list[str]:
        options = ["--no-defaults", f"--datadir={self.folder / 'data'}", f"--tmpdir={self.folder}"]
        return [*options, "--user=root"] if os.geteuid() == 0 else options

    def _prepare(self) -> None:
        self._install()
        (self.folder / "init.sql").write_text(
            f"CREATE USER IF NOT EXISTS '{USER}'@'{HOST}' IDENTIFIED BY '{self.password}';\n"
            f"GRANT ALL ON *.* TO '{USER}'@'{HOST}';\n"
        )

    def _launch(self, log: Path) -> Process:
        command = [
            self._server,
            *self._shared_options(),
            f"--bind-address={HOST}",
            f"--port={self.port}",
            f"--socket={self.folder / 'socket'}",
            f"--init-file={self.folder / 'init.sql'}",
            "--skip-name-resolve",
            "--character-set-server=utf8mb4",
            "--innodb-flush-log-at-trx-commit=1",
            "--max-connections=300",
            *self._options,
        ]
        return Process(command, log)

    def query(self, sql: str, url: str | None = None) -> str:
        login = [f"--host={HOST}", f"--port={self.port}", f"--user={USER}"]
        if url:
            login.append(f"--database={url.rpartition('/')[2]}")
        command = [self._client, "--no-defaults", "--batch", "--silent", *login, "-e", sql]
        return run(command, env={"MYSQL_PWD": self.password}).strip()


class MariaDB(_MySQLFamily):
    """A private MariaDB server."""

    ready_text = "ready for connections"

    def __init__(self, *options: str) -> None:
        super().__init__(*options)
        self._installer, self._server, self._client = (
            find_program(name, "mariadb-server", ["/usr/sbin"])
            for name in ("mariadb-install-db", "mariadbd", "mariadb")
        )

    def _install(self) -> None:
        run([self._installer, *self._shared_options(), "--skip-test-db", "--skip-name-resolve"])


class MySQL(_MySQLFamily):
    """A private MySQL server, whose user has the default login, ``caching_sha2_password``.

    Its packages conflict with MariaDB's, so it is first looked for in ``~/.cache/kilonova/mysql``.
    """

    ready_text = "mysqld: ready for connections"

    def __init__(self, *options: str) -> None:
        super().__init__("--mysqlx=0", "--skip-log-bin", "--performance-schema=0", *options)
        folders = [Path.home() / ".cache/kilonova/mysql/bin", "/usr/sbin"]
        self._server, self._client = (
            find_program(name, "mysql-server", folders) for name in ("mysqld", "mysql")
        )
        if "MariaDB" in run([self._server, "--version"]):
            raise MissingProgram(f"{self._server} is MariaDB's: install the package mysql-server")

    def _install(self) -> None:
        run([self._server, *self._shared_options(), "--initialize-insecure"])
