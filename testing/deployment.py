"""A deployment that a test assembles itself, one process at a time."""

import json
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

from .process import Process
from .services import Services


def write_fleet(folder: Path, hosts: Iterable[Mapping[str, object]], **top: object) -> Path:
    """Write a new fleet file with these hosts, and any other top-level keys."""
    path = folder / f"fleet-{uuid.uuid4()}.json"
    path.write_text(json.dumps({"hosts": list(hosts), **top}))
    return path


class Deployment:
    """Starts services that share a bus, a database and a configuration."""

    def __init__(
        self,
        services: Services,
        transport_url: str,
        database_url: str,
        **sections: Mapping[str, object],
    ) -> None:
        self.services = services
        self.sections: dict[str, Mapping[str, object]] = sections | {
            "DEFAULT": {"transport_url": transport_url, **sections.get("DEFAULT", {})},
            "database": {"connection": database_url},
        }
        self.config = services.config(**self.sections)

    def sync(self) -> None:
        """Create the schema."""
        done = self.services.run("db", "sync", "--config-file", self.config)
        assert done.returncode == 0, done.stderr

    def up(self, hosts: Iterable[Mapping[str, object]], only: str, wait: bool = True) -> Process:
        """Enrol hosts, and run some services in the same process."""
        folder = self.services.folder
        fleet = write_fleet(folder, hosts)
        flags = ["--fleet", fleet, "--only", only, "--state-dir", folder / fleet.stem]
        return self.services.start("up", "--config-file", self.config, *flags, wait=wait)

    def start(self, service: str, wait: bool = True) -> Process:
        return self.services.start(service, "--config-file", self.config, wait=wait)

    def agent(self, name: str, wait: bool = True, **fake: object) -> Process:
        """Start an agent with the fake driver, which these options of ``[fake]`` describe."""
        own = {
            "host": name,
            "compute_driver": "fake.FakeDriver",
            "state_path": self.services.folder / name,
        }
        config = self.services.config(
            DEFAULT={**self.sections["DEFAULT"], **own},
            oslo_messaging_rabbit=self.sections.get("oslo_messaging_rabbit", {}),
            fake=fake,
        )
        return self.services.start("compute", "--config-file", config, wait=wait)
