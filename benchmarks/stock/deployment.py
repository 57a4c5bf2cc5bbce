"""Sets stock up as an operator would on this machine, with Nova's default filters and limits."""

import contextlib
import json
import socket
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from kilonova.testing import Process, Services, free_port, wait_until
from kilonova.testing.server import HOST, run

from .. import meters
from ..client import count_servers
from ..contenders import SERVICE_DOWN_TIME, SET_UP_TIMEOUT, Contender, Testbed
from ..databases import Database
from .environment import StockEnvironment

STOCK, TUNED = "stock", "stock-tuned"
WORKERS = 2
DATABASES = ("api", "cell0", "cell1", "placement")
# Without the workaround, stock would ask Placement twice for each pinned guest.
NFV_OPTIONS = """
[filter_scheduler]
enabled_filters = ComputeFilter,ComputeCapabilitiesFilter,ImagePropertiesFilter,
    ServerGroupAntiAffinityFilter,ServerGroupAffinityFilter,PciPassthroughFilter,NUMATopologyFilter
[workarounds]
disable_fallback_pcpu_query = true
"""


@dataclass(frozen=True)
class Loaded:
    """Nova's and Placement's databases, and Placement running."""

    transport_url: str
    urls: dict[str, str]
    config: Path
    placement_config: Path
    placement: Process


def load(testbed: Testbed, stock: StockEnvironment, fleet_file: Path, services: Services) -> Loaded:
    nova = without_fleet(testbed, stock, services)
    if any(host["numa_cells"] for host in json.loads(fleet_file.read_text())["hosts"]):
        nova.config.write_text(nova.config.read_text() + NFV_OPTIONS)
    # Only now, because Placement registers the traits and resource classes as it starts.
    stock.task("seed", fleet_file, nova.transport_url, *nova.urls.values())
    return nova


def without_fleet(testbed: Testbed, stock: StockEnvironment, services: Services) -> Loaded:
    transport_url = testbed.broker.create_bus()
    urls = {name: _create_database(testbed) for name in DATABASES}
    folder, port = services.folder, free_port()
    nova_config = _nova_config(services, transport_url, urls, f"http://{HOST}:{port}")
    placement_config = services.config(
        api={"auth_strategy": "noauth2"}, placement_database={"connection": urls["placement"]}
    ).rename(folder / "placement.conf")
    _migrate(stock, services, urls, nova_config, placement_config)

    placement = _start_placement(stock, folder, port)
    services.processes.append(placement)
    wait_until(lambda: alive(placement) and accepts(port), SET_UP_TIMEOUT)
    meters.wait_until_idle([placement])
    return Loaded(transport_url, urls, nova_config, placement_config, placement)


@contextlib.contextmanager
def serving(
    testbed: Testbed, stock: StockEnvironment, fleet_file: Path, folder: Path
) -> Iterator[Contender]:
    with Services(folder) as services:
        nova = load(testbed, stock, fleet_file, services)
        yield start_scheduler(testbed, stock, fleet_file, services, nova)


def start_scheduler(
    testbed: Testbed, stock: StockEnvironment, fleet_file: Path, services: Services, nova: Loaded
) -> Contender:
    contender = _start(STOCK, nova.transport_url, [nova.config], testbed, stock, services, nova)
    # Without the computes' reports, each request would make a query per candidate host.
    stock.task("sync", nova.config, fleet_file)
    meters.wait_until_idle(contender.processes)
    return contender


def start_tuned_scheduler(
    testbed: Testbed, stock: StockEnvironment, services: Services, nova: Loaded
) -> Contender:
    """Start a scheduler as large clouds tune it, on a bus of its own and the same databases."""
    bus = testbed.broker.create_bus()
    tuning = services.config(
        DEFAULT={"transport_url": bus},
        scheduler={"max_placement_results": 10},
        # With so few candidates, their instances are cheaper to look up than to keep track of.
        filter_scheduler={"track_instance_changes": False},
    )
    return _start(TUNED, bus, [nova.config, tuning], testbed, stock, services, nova)


def _start(
    name: str,
    bus: str,
    configs: list[Path],
    testbed: Testbed,
    stock: StockEnvironment,
    services: Services,
    nova: Loaded,
) -> Contender:
    began = time.perf_counter()
    command = [stock.bin / "nova-scheduler", *(f"--config-file={path}" for path in configs)]
    scheduler = Process(command, services.folder / f"nova-scheduler-{name}.log")
    services.processes.append(scheduler)
    while alive(scheduler) and count_servers(bus) < WORKERS:
        time.sleep(0.2)  # rarely, since each look costs the broker a connection
    start_seconds = time.perf_counter() - began
    meters.wait_until_idle([scheduler])
    claims = Database(testbed.database, nova.urls["placement"])
    return Contender(name, bus, [scheduler, nova.placement], claims, start_seconds)


def _create_database(testbed: Testbed) -> str:
    url = testbed.database.create_database()
    testbed.database.query("ALTER DATABASE CHARACTER SET utf8", url)  # as Nova's schema expects
    return url


def _nova_config(
    services: Services, transport_url: str, urls: dict[str, str], placement_url: str
) -> Path:
    return services.config(
        DEFAULT={
            "host": "stock-scheduler",
            "my_ip": HOST,
            "state_path": services.folder,
            "transport_url": transport_url,
            "service_down_time": SERVICE_DOWN_TIME,
        },
        api_database={"connection": urls["api"]},
        database={"connection": urls["cell0"]},
        oslo_concurrency={"lock_path": services.folder},
        scheduler={"workers": WORKERS},
        placement={
            "auth_type": "admin_token",
            "token": "admin",
            "endpoint": placement_url,
            "endpoint_override": placement_url,
        },
    )


def _migrate(
    stock: StockEnvironment,
    services: Services,
    urls: dict[str, str],
    nova_config: Path,
    placement_config: Path,
) -> None:
    nova_manage = [stock.bin / "nova-manage", "--config-file", nova_config]
    cell1_config = services.config(database={"connection": urls["cell1"]})
    commands: list[list[object]] = [
        [*nova_manage, "db", "sync", "--local_cell"],
        [*nova_manage, "--config-file", cell1_config, "db", "sync", "--local_cell"],
        [*nova_manage, "api_db", "sync"],
        [stock.bin / "placement-manage", "--config-file", placement_config, "db", "sync"],
    ]
    with ThreadPoolExecutor() as pool:
        list(pool.map(run, commands))


def _start_placement(stock: StockEnvironment, folder: Path, port: int) -> Process:
    command = [
        stock.bin / "gunicorn",
        f"--bind={HOST}:{port}",
        f"--workers={WORKERS}",
        "--timeout=600",
        "--no-control-socket",
        "placement.wsgi.api:application",
    ]
    return Process(command, folder / "placement.log", {"OS_PLACEMENT_CONFIG_DIR": str(folder)})


def alive(process: Process) -> bool:
    if not process.running:
        raise RuntimeError(f"`{process}` exited with {process.wait()}:\n{process.output()}")
    return True


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
