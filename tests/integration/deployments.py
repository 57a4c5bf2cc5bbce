"""kilonova's services as separate processes, on the harness's broker and a database server."""

import contextlib

from kilonova.rpc import open_transport
from kilonova.settings import load_settings
from kilonova.store import open_store
from kilonova.testing.services import READY

from tests.support.clouds import Tenant, write_fleet


class Deployment:
    def __init__(self, services, transport_url, database_url, **sections):
        self.services = services
        self.sections = sections | {
            "DEFAULT": {"transport_url": transport_url, **sections.get("DEFAULT", {})},
            "database": {"connection": database_url},
        }
        self.config = services.config(**self.sections)

    def sync(self):
        done = self.services.run("db", "sync", "--config-file", self.config)
        assert done.returncode == 0, done.stderr

    def up(self, hosts, only, wait=True):
        """Enrol hosts, and run some services in the same process."""
        folder = self.services.folder
        fleet = write_fleet(folder, hosts)
        flags = ["--fleet", fleet, "--only", only, "--state-dir", folder / fleet.stem]
        return self.services.start("up", "--config-file", self.config, *flags, wait=wait)

    def start(self, service, wait=True):
        return self.services.start(service, "--config-file", self.config, wait=wait)

    def agent(self, name, wait=True, **fake):
        own = {
            "host": name,
            "compute_driver": "fake.FakeDriver",
            "state_path": self.services.folder / name,
        }
        config = self.services.config(DEFAULT=self.sections["DEFAULT"] | own, fake=fake)
        return self.services.start("compute", "--config-file", config, wait=wait)

    @contextlib.asynccontextmanager
    async def tenant(self):
        settings = load_settings([self.config])
        async with open_store(settings) as store, open_transport(settings) as transport:
            yield Tenant(settings, transport, store)


def all_ready(*processes):
    """Wait for processes that were started side by side."""
    for process in processes:
        process.wait_for(READY)
    return processes
