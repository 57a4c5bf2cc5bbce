"""A private PgBouncer in transaction mode, in front of a PostgreSQL server of its own."""

import contextlib
import os
from pathlib import Path

from .databases import DatabaseServer, PostgreSQL, unprivileged
from .process import Process
from .server import HOST, USER, find_program

# Taking the server's connections in turn shows up a client that counts on keeping one.
CONFIG = """\
[databases]
* = host={host} port={server_port}

[pgbouncer]
listen_addr = {host}
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
pool_mode = transaction
server_round_robin = 1
server_idle_timeout = 5
"""


class PgBouncer(DatabaseServer):
    """A PostgreSQL server whose URLs lead through PgBouncer. ``query`` goes straight to it."""

    scheme = "postgresql"
    ready_text = "process up"

    def __init__(self) -> None:
        super().__init__()
        self._program = find_program("pgbouncer", "pgbouncer", ["/usr/sbin"])
        self._server = PostgreSQL()
        self.password = self._server.password
        self._running = contextlib.ExitStack()

    def query(self, sql: str, url: str | None = None) -> str:
        return self._server.query(sql, url)

    def close(self) -> None:
        with self._running:
            super().close()

    def _prepare(self) -> None:
        self._running.enter_context(self._server)
        (self.folder / "users.txt").write_text(f'"{USER}" "{self.password}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            CONFIG.format(host=HOST, port=self.port, server_port=self._server.port)
        )
        if account := unprivileged():
            for path in (self.folder, *self.folder.iterdir()):
                os.chown(path, account["user"], account["group"])

    def _launch(self, log: Path) -> Process:
        return Process([self._program, "pgbouncer.ini"], log, **unprivileged())
