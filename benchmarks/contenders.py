"""The servers that answer `select_destinations`: kilonova's, and the floor under it."""

import contextlib
import json
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from kilonova.testing import DatabaseServer, MariaDB, Process, RabbitMQ, Services
from kilonova.testing.services import READY

from .databases import Database
from .fleet import Json

KILONOVA, FLOOR = "kilonova", "floor"
# No agent sends heartbeats, so the one that a host is registered with has to last.
SERVICE_DOWN_TIME = 365 * 24 * 3600
SET_UP_TIMEOUT = 1800


@dataclass(frozen=True)
class Testbed:
    """What every contender shares."""

    broker: RabbitMQ
    database: MariaDB

    def count_consumers(self, database_url: str) -> int:
        return Database(self.database, database_url).count_consumers()


@dataclass(frozen=True)
class Contender:
    """Running servers, ready for calls."""

    name: str
    transport_url: str
    processes: list[Process]
    database: Database | None = None  # the one that has its claims
    start_seconds: float | None = None
    has_revision: bool = False


class Kilonova:
    """A fleet, registered once. Each set of schedulers gets a new copy of its database."""

    def __init__(
        self,
        testbed: Testbed,
        fleet_file: Path,
        folder: Path,
        name: str = KILONOVA,
        server: DatabaseServer | None = None,
    ) -> None:
        self._testbed, self._name = testbed, name
        self._loaded = Database.create(server or testbed.database)
        self._services = Services(folder)
        with self._services as services:
            self._config = services.config(DEFAULT={"service_down_time": SERVICE_DOWN_TIME})
            self._transport_url = testbed.broker.create_bus()
            services.start(
                *("up", "--fleet", fleet_file, "--only", "scheduler"),
                *("--state-dir", folder / "state", "--config-file", self._config),
                *("--database", self._loaded.url, "--transport-url", self._transport_url),
                timeout=SET_UP_TIMEOUT,
            ).stop()

    @contextlib.contextmanager
    def serving(self, schedulers: int, weighers: str | None = None) -> Iterator[Contender]:
        with self._loaded.copy() as database, self._services as services:
            own = services.config(
                DEFAULT={"transport_url": self._transport_url},
                database={"connection": database.url},
                filter_scheduler={"weight_classes": weighers} if weighers else {},
            )
            files = ("--config-file", self._config, "--config-file", own)
            began = time.perf_counter()
            processes = [services.start("scheduler", *files, wait=False) for _ in range(schedulers)]
            for process in processes:
                process.wait_for(READY, SET_UP_TIMEOUT)
            seconds = time.perf_counter() - began
            yield Contender(
                self._name, self._transport_url, processes, database, seconds, has_revision=True
            )
            for process in processes:
                process.stop()


@contextlib.contextmanager
def floor(testbed: Testbed, result: list[list[Json]], folder: Path) -> Iterator[Contender]:
    """kilonova's RPC server with no scheduler behind it: every call gets the same result."""
    transport_url = testbed.broker.create_bus()
    with Services(folder) as services:
        config = services.config(DEFAULT={"transport_url": transport_url})
        result_file = folder / "result.json"
        result_file.write_text(json.dumps(result))
        script = Path(__file__).with_name("canned_server.py")
        process = Process([sys.executable, "-P", script, config, result_file], folder / "floor.log")
        services.processes.append(process)
        process.wait_for(READY)
        yield Contender(FLOOR, transport_url, [process])
