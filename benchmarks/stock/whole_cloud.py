"""A whole stock Nova of one cell: its API, conductor, scheduler, Placement and fake computes."""

import uuid
from collections.abc import Mapping, Sequence

import httpx
from kilonova.testing import Process, Services, free_port, wait_until
from kilonova.testing.server import HOST, run

from .. import meters
from ..builds import Target
from ..client import count_servers
from ..contenders import SET_UP_TIMEOUT, Testbed
from .deployment import WORKERS, accepts, alive, without_fleet
from .environment import StockEnvironment

# Nova would read gunicorn's command line as its own.
GUNICORN = (
    "import sys; from gunicorn.app.wsgiapp import WSGIApplication; "
    "server = WSGIApplication(); del sys.argv[1:]; server.run()"
)
# There is no Keystone, so the client sends the headers that its middleware would add.
HEADERS = {
    "X-Auth-Token": "admin",
    "X-User-Id": "admin",
    "X-Project-Id": "admin",
    "X-Roles": "admin,member,reader",
    "OpenStack-API-Version": "compute 2.37",  # the first in which a server may have no network
}
FLAVOR = {"id": "1", "name": "m1.tiny", "vcpus": 1, "ram": 512, "disk": 1}  # kilonova's first


def start(
    testbed: Testbed,
    stock: StockEnvironment,
    services: Services,
    hosts: Sequence[str],
    neighbours_url: str,
) -> Target:
    """Return once every host can be built on."""
    nova, folder, port = without_fleet(testbed, stock, services), services.folder, free_port()
    shared = services.config(
        conductor={"workers": WORKERS},
        vnc={"enabled": False},
        quota={"driver": "nova.quota.NoopQuotaDriver"},
        glance={"api_servers": neighbours_url},
        neutron={"auth_type": "admin_token", "token": "admin"}
        | {"endpoint": neighbours_url, "endpoint_override": neighbours_url},
    )
    files = [f"--config-file={nova.config}", f"--config-file={shared}"]

    def launch(*command: object, env: Mapping[str, str] | None = None) -> Process:
        log = folder / f"nova-{len(services.processes)}.log"
        services.processes.append(Process([stock.bin / str(command[0]), *command[1:]], log, env))
        return services.processes[-1]

    def cells(*arguments: object) -> None:
        run([stock.bin / "nova-manage", *files, "cell_v2", *arguments])

    def compute(host: str) -> Process:
        (state := folder / host).mkdir()
        driver = "fake.FakeDriverWithoutFakeNodes"
        own = services.config(DEFAULT={"host": host, "state_path": state, "compute_driver": driver})
        return launch("nova-compute", *files, f"--config-file={own}")

    cells("map_cell0", "--database_connection", nova.urls["cell0"])
    cells("create_cell", "--database_connection", nova.urls["cell1"])
    paste = (stock.bin.parent / "etc/nova/api-paste.ini").read_text()
    (folder / "api-paste.ini").write_text(paste.replace(" authtoken ", " "))
    api = launch(
        *("python", "-c", GUNICORN, "nova.wsgi.osapi_compute:application"),
        env={
            "OS_NOVA_CONFIG_DIR": str(folder),
            "OS_NOVA_CONFIG_FILES": f"api-paste.ini;{nova.config.name};{shared.name}",
            "GUNICORN_CMD_ARGS": f"--bind={HOST}:{port} --workers={WORKERS} --threads=8 "
            "--timeout=600 --keep-alive=0 --no-control-socket",
        },
    )
    in_cell = services.config(database={"connection": nova.urls["cell1"]})
    conductor = launch("nova-conductor", *files, f"--config-file={in_cell}")
    scheduler = launch("nova-scheduler", *files)
    computes = [compute(host) for host in hosts]

    def is_ready() -> bool:
        stocked = "SELECT COUNT(DISTINCT resource_provider_id) FROM inventories"
        return (
            all(map(alive, services.processes))
            and int(testbed.database.query(stocked, nova.urls["placement"])) == len(hosts)
            and count_servers(nova.transport_url) == WORKERS
            and accepts(port)
        )

    meters.wait_until_idle([api, conductor, scheduler])
    wait_until(is_ready, SET_UP_TIMEOUT)
    cells("discover_hosts")
    url = f"http://{HOST}:{port}/v2.1"
    httpx.post(
        f"{url}/flavors", json={"flavor": FLAVOR}, headers=HEADERS, timeout=120, trust_env=False
    ).raise_for_status()
    return Target(
        f"{url}/servers",
        HEADERS,
        {"flavorRef": FLAVOR["id"], "imageRef": str(uuid.uuid4()), "networks": "none"},
        nova.urls["cell1"],
        "SELECT COUNT(*) FROM instances WHERE vm_state = 'active'",
        {
            "control plane": [api, conductor, scheduler, nova.placement],
            "agents": computes,
            "broker": [testbed.broker.process],
            "database": [testbed.database.process],
        },
    )
