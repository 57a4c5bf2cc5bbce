"""kilonova as it runs inside Nova: on a copy of Placement, with the bridge following a cell."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

from kilonova.testing import Process, Services, wait_until
from kilonova.testing.services import READY

from .contenders import SET_UP_TIMEOUT, Contender, Testbed
from .databases import Database
from .replies import WrongRun
from .stock import deployment
from .stock.environment import StockEnvironment

NAME = "bridged"
# Nova's default, as these hosts do send heartbeats.
SERVICE_DOWN_TIME = 60


class Bridged:
    """A fleet in Nova's databases and in a copy of Placement, ready to be served by kilonova."""

    def __init__(
        self, testbed: Testbed, stock: StockEnvironment, fleet_file: Path, folder: Path
    ) -> None:
        self._stock = stock
        self._loaded = Database.create(testbed.database)
        self._services = Services(folder)
        with self._services as services:
            self._nova = nova = deployment.load(testbed, stock, fleet_file, services)
            copy = ("placement", "copy-in", "--placement-config", nova.placement_config)
            for command in (("db", "sync"), copy):
                done = services.run(*command, *self._files(self._loaded), timeout=SET_UP_TIMEOUT)
                if done.returncode:
                    raise WrongRun(f"kilonova {command[0]} failed: {done.stdout}{done.stderr}")

    @contextlib.contextmanager
    def serving(self, schedulers: int) -> Iterator[Contender]:
        with self._loaded.copy() as database, self._services as services:
            script = Path(deployment.__file__).with_name("inside") / "traffic.py"
            command = [self._stock.bin / "python", "-P", script, self._nova.urls["cell1"]]
            traffic = Process(command, services.folder / f"traffic-{len(services.processes)}.log")
            services.processes.append(traffic)
            traffic.wait_for(READY, SET_UP_TIMEOUT)

            began = time.perf_counter()
            bridge, *others = (
                services.start(name, *self._files(database), timeout=SET_UP_TIMEOUT)
                for name in ("bridge", *["scheduler"] * schedulers)
            )
            start_seconds, load = time.perf_counter() - began, _mirrored_load(database)
            quiet_from = len(bridge.output())
            yield Contender(
                NAME, self._nova.transport_url, [*others, bridge], database, start_seconds
            )
            logged = bridge.output()[quiet_from:]
            if not (traffic.running and bridge.running) or "WARNING" in logged:
                raise WrongRun(f"the bridge or its traffic failed:\n{logged}{traffic.output()}")
            wait_until(lambda: _mirrored_load(database) != load)  # it did follow the traffic
            for process in (*others, bridge):
                process.stop()

    def _files(self, database: Database) -> tuple[object, ...]:
        own = self._services.config(
            DEFAULT={"service_down_time": SERVICE_DOWN_TIME},
            kilonova_database={"connection": database.url},
        )
        return ("--config-file", self._nova.config, "--config-file", own)


def _mirrored_load(database: Database) -> str:
    return database.query("SELECT SUM(CRC32(provider_uuid)) FROM usages WHERE io_ops > 0")
