"""A stock Nova deployment of two cells, in which only the scheduler and Placement are replaced."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

from kilonova.testing import Process, free_port
from kilonova.testing.server import HOST, run

from benchmarks.client import count_servers
from benchmarks.stock.whole_cloud import GUNICORN

from .releases import LATEST
from .schemas import Schemas

CELLS = ("cell1", "cell2")
PLACEMENT_PATH = "/placement"


class Stock:
    def __init__(self, services, rabbitmq, mariadb, keystone, neighbours_url, release, prefix):
        # Beside this test's folder, where later tests find it.
        self._schemas = Schemas(mariadb, services.folder.parents[1] / f"nova-{release.name}")
        self._services, self.bin = services, prefix / "bin"
        self.release = release
        self.computes = {}
        self.placement_port, self._api_port = free_port(), free_port()
        self.placement_url = f"http://{HOST}:{self.placement_port}{PLACEMENT_PATH}"
        self.compute_url = f"http://{HOST}:{self._api_port}/v2.1"
        self._buses = {cell: rabbitmq.create_bus() for cell in CELLS}
        self._databases = {}
        for name in ("api", "cell0", *CELLS, "placement"):
            url = self._databases[name] = mariadb.create_database()
            mariadb.query("ALTER DATABASE CHARACTER SET utf8", url)  # as Nova's schema expects

        keystone.add_endpoint("placement", self.placement_url)
        login = keystone.add_user("nova", "service", "admin", "service")
        validation = login | {"www_authenticate_uri": keystone.url}
        self._shared = {
            "DEFAULT": {
                "host": "controller",
                "my_ip": HOST,
                "state_path": services.folder,
                "transport_url": self._buses["cell1"],
                "allow_resize_to_same_host": True,
                "rpc_response_timeout": 180,  # a boot waits in the queue throughout the switch
            },
            "oslo_concurrency": {"lock_path": services.folder},
            "conductor": {"workers": 1},
            "scheduler": {"workers": 1},
            "vnc": {"enabled": False},
            "quota": {"driver": "nova.quota.NoopQuotaDriver"},
            "keystone_authtoken": validation,
            "placement": login,
            "neutron": login | {"endpoint_override": neighbours_url},
            "glance": {"api_servers": neighbours_url},
        }
        self.nova_conf = self._write(
            "nova.conf",
            **self._shared,
            api_database={"connection": self._databases["api"]},
            database={"connection": self._databases["cell0"]},
        )
        shutil.copy(prefix / "etc/nova/api-paste.ini", services.folder)
        self.placement_conf = self._write(
            "placement.conf",
            placement_database={"connection": self._databases["placement"]},
            keystone_authtoken=validation,
        )

    def create_schemas(self):
        def create(kind, name, *command):
            self._schemas.create(kind, self._databases[name], lambda: run(command))

        def create_cells():
            for name in ("cell0", *CELLS):
                only = self._write("cell-db.conf", database={"connection": self._databases[name]})
                create("cell", name, *nova, "--config-file", only, "db", "sync", "--local_cell")

        def map_cell(name):
            where = ["--database_connection", self._databases[name]]
            if name == "cell0":
                return self.manage("cell_v2", "map_cell0", *where)
            where += ["--transport-url", self._buses[name], "--name", name]
            return self.manage("cell_v2", "create_cell", "--verbose", *where).split()[-1]

        nova = [self.bin / "nova-manage", "--config-file", self.nova_conf]
        placement = [self.bin / "placement-manage", "--config-file", self.placement_conf]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            cells = pool.submit(create_cells)
            create("api", "api", *nova, "api_db", "sync")
            create("placement", "placement", *placement, "db", "sync")
            _, *uuids = pool.map(map_cell, ("cell0", *CELLS))
            self._uuids = dict(zip(CELLS, uuids, strict=True))
            cells.result()

    def disable_cell(self, name):
        # Without its two URLs, nova-manage would give the cell those of nova.conf.
        where = [
            "--database_connection",
            self._databases[name],
            "--transport-url",
            self._buses[name],
        ]
        self.manage("cell_v2", "update_cell", "--disable", "--cell_uuid", self._uuids[name], *where)

    def manage(self, *arguments):
        return run([self.bin / "nova-manage", "--config-file", self.nova_conf, *arguments])

    def start_placement(self):
        where = {"OS_PLACEMENT_CONFIG_DIR": self._services.folder, "SCRIPT_NAME": PLACEMENT_PATH}
        application = "placement.wsgi:init_application()"
        return self._serve("placement", application, self.placement_port, where)

    def start_api(self):
        where = {
            "OS_NOVA_CONFIG_DIR": self._services.folder,
            "OS_NOVA_CONFIG_FILES": "api-paste.ini;nova.conf",
        }
        application = "nova.wsgi.osapi_compute:application"
        if self.release != LATEST:
            application = "nova.api.openstack.compute.wsgi:init_application()"
        return self._serve("nova-api", application, self._api_port, where)

    def start_scheduler(self):
        return self._start("scheduler", ["nova-scheduler", "--config-file", self.nova_conf])

    def count_schedulers(self):
        """Count those of either kind that listen on the bus."""
        return count_servers(self._buses["cell1"])

    def start_conductor(self, cell):
        """The first cell's is on the API's bus, so it also schedules for both."""
        own = self._write(
            f"{cell}.conf",
            DEFAULT={"transport_url": self._buses[cell]},
            database={"connection": self._databases[cell]},
        )
        self._start(cell, ["nova-conductor", "--config-file", self.nova_conf, "--config-file", own])

    def start_compute(self, host, cell, driver="FakeDriverWithoutFakeNodes"):
        if self.release.number < 27:  # it has no such class, and names a node after its host
            driver = driver.removesuffix("WithoutFakeNodes")
        (state := self._services.folder / host).mkdir()
        options = self._shared["DEFAULT"] | {
            "host": host,
            "state_path": state,
            "transport_url": self._buses[cell],
            "compute_driver": f"fake.{driver}",
        }
        own = self._write(f"{host}.conf", **self._shared | {"DEFAULT": options})
        self.computes[host] = self._start(host, ["nova-compute", "--config-file", own])

    def _serve(self, name, application, port, environment):
        options = f"--bind={HOST}:{port} --timeout=600"
        if self.release == LATEST:  # an older nova-api runs on eventlet, and hangs with threads
            options += " --threads=8 --no-control-socket"
        options += " --keep-alive=0"  # or it closes a connection just as a client uses it again
        environment = {key: str(value) for key, value in environment.items()}
        command = ["python", "-c", GUNICORN, application]
        return self._start(name, command, environment | {"GUNICORN_CMD_ARGS": options})

    def _start(self, name, command, environment=None):
        log = self._services.folder / f"{name}-{len(self._services.processes)}.log"
        process = Process([self.bin / command[0], *command[1:]], log, environment)
        self._services.processes.append(process)
        return process

    def _write(self, name, **sections):
        return self._services.config(**sections).rename(self._services.folder / name)
