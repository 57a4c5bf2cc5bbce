"""The servers that answer `select_destinations`: kilonova's, and the floor under it."""

import contextlib
import json
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from kilonova.testing import MariaDB, Process, RabbitMQ, Services
from kilonova.testing.services import READY

from .fleet import Json

# No agent sends heartbeats, so the one that a host is registered with has to last.
SERVICE_DOWN_TIME = 365 * 24 * 3600
SET_UP_TIMEOUT = 1800


@dataclass(frozen=True)
class Testbed:
    """What every contender shares."""

    broker: RabbitMQ
    database: MariaDB

    def count_consumers(self, database_url: str) -> int:
        return int(self.database.query("SELECT COUNT(*) FROM consumers", database_url))


@dataclass(frozen=True)
class Contender:
    """Running servers, ready for calls."""

    name: str
    transport_url: str
    processes: list[Process]
    count_claims: Callable[[], int] | None = None
    start_seconds: float | None = None


class Kilonova:
    """A fleet, registered in a database of its own."""

    def __init__(self, testbed: Testbed, fleet_file: Path, folder: Path) -> None:
        self._testbed = testbed
        self._transport_url = testbed.broker.create_bus()
        self._database_url = testbed.database.create_database()
        self._services = Services(folder)
        with self._services as services:
            self._config = services.config(
                DEFAULT={
                    "transport_url": self._transport_url,
                    "service_down_time": SERVICE_DOWN_TIME,
                },
                database={"connection": self._database_url},
            )
            services.start(
                *("up", "--fleet", fleet_file, "--only", "scheduler"),
                *("--state-dir", folder / "state", "--config-file", self._config),
                *("--database", self._database_url, "--transport-url", self._transport_url),
                timeout=SET_UP_TIMEOUT,
            ).stop()

    @contextlib.contextmanager
    def serving(self, schedulers: int, weighers: str | None = None) -> Iterator[Contender]:
        with self._services as services:
            files = ["--config-file", self._config]
            if weighers:
                files += [
                    "--config-file",
                    services.config(filter_scheduler={"weight_classes": weighers}),
                ]
            began = time.perf_counter()
            processes = [services.start("scheduler", *files, wait=False) for _ in range(schedulers)]
            for process in processes:
                process.wait_for(READY, SET_UP_TIMEOUT)
            yield Contender(
                "kilonova",
                self._transport_url,
                processes,
                count_claims=lambda: self._testbed.count_consumers(self._database_url),
                start_seconds=time.perf_counter() - began,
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
        yield Contender("floor", transport_url, [process])
