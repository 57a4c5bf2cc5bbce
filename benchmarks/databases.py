"""One database of a private server: its counts, copies of it, and how busy its revision row is."""

import asyncio
import contextlib
import random
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

import sqlalchemy as sa
from kilonova.testing import DatabaseServer, PostgreSQL
from sqlalchemy.ext.asyncio import create_async_engine

LOOKS_A_SECOND = 25  # each costs the load generator and the database a little


@dataclass(frozen=True)
class Database:
    """A database, and the server that has it."""

    server: DatabaseServer
    url: str

    @classmethod
    def create(cls, server: DatabaseServer) -> Self:
        return cls(server, server.create_database())

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def query(self, sql: str) -> str:
        return self.server.query(sql, self.url)

    def count_consumers(self) -> int:
        """Count the claims, which kilonova and Placement keep in a table of the same name."""
        return int(self.query("SELECT COUNT(*) FROM consumers"))

    def count_commits(self) -> int:
        """Count kilonova's commits, each of which raises the revision by one."""
        return int(self.query("SELECT value FROM revision"))

    @contextlib.contextmanager
    def copy(self) -> Iterator["Database"]:
        """Yield a copy, which takes far less time than loading a fleet, and then drop it."""
        copy = Database.create(self.server)
        if isinstance(self.server, PostgreSQL):
            self.server.query(f"DROP DATABASE {copy.name}")
            self.server.query(f"CREATE DATABASE {copy.name} TEMPLATE {self.name}")
            copy.query("VACUUM ANALYZE")
        else:
            self._copy_tables(copy)
        yield copy
        self.server.query(f"DROP DATABASE {copy.name}")

    def _copy_tables(self, copy: "Database") -> None:
        # With these two off, InnoDB fills an empty table in bulk.
        statements = ["SET unique_checks = 0, foreign_key_checks = 0"]
        for table in self.query("SHOW TABLES").split():
            source = f"{self.name}.`{table}`"
            statements += [
                f"CREATE TABLE `{table}` LIKE {source}",
                f"INSERT INTO `{table}` SELECT * FROM {source}",
                f"ANALYZE TABLE `{table}`",
            ]
        copy.query("; ".join(statements))

    @contextlib.contextmanager
    def watching_revision(self) -> Iterator[list[bool]]:
        """Yield a list that gains, at random moments, whether a writer has the revision row.

        The servers' own counters will not do: PostgreSQL keeps no total of its waits for a row.
        """
        locked: list[bool] = []
        done = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            watcher = pool.submit(asyncio.run, self._watch_revision(locked, done))
            try:
                yield locked
            finally:
                done.set()
            watcher.result()

    async def _watch_revision(self, locked: list[bool], done: threading.Event) -> None:
        is_postgresql = isinstance(self.server, PostgreSQL)
        driver = "postgresql+asyncpg" if is_postgresql else "mysql+asyncmy"
        url = sa.make_url(self.url).set(drivername=driver)
        engine = create_async_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
        async with engine.connect() as connection:
            while not done.wait(random.expovariate(LOOKS_A_SECOND)):
                look = "SELECT id FROM revision FOR UPDATE SKIP LOCKED"
                locked.append((await connection.exec_driver_sql(look)).first() is None)
