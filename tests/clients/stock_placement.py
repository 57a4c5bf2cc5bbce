"""A private stock Placement, which makes its own schema as it starts."""

import configparser
import sys
from pathlib import Path

import httpx
from kilonova.testing import PrivateServer, Process, wait_until
from kilonova.testing.server import HOST, find_program


class StockPlacement(PrivateServer):
    """With no `[keystone_authtoken]`, the token `admin` may do anything."""

    ready_text = "Booting worker"

    def __init__(self, database_url=None, keystone_authtoken=None, oslo_policy=None):
        super().__init__()
        self._database_url, self._keystone = database_url, keystone_authtoken
        self._policy = oslo_policy

    @property
    def url(self):
        return f"http://{HOST}:{self.port}"

    @property
    def config(self):
        return self.folder / "placement.conf"

    @property
    def database_url(self):
        return self._database_url or f"sqlite:///{self.folder}/placement.db"

    def start(self):
        super().start()
        wait_until(lambda: httpx.get(self.url, trust_env=False, timeout=120).is_success)

    def _prepare(self):
        parser = configparser.ConfigParser(interpolation=None)
        parser["api"] = {"auth_strategy": "keystone" if self._keystone else "noauth2"}
        parser["keystone_authtoken"] = self._keystone or {}
        parser["oslo_policy"] = self._policy or {}
        parser["placement_database"] = {
            "connection": self.database_url,
            "sync_on_startup": "true",
            "sqlite_synchronous": "false",
        }
        with self.config.open("w") as file:
            parser.write(file)

    def _launch(self, log):
        gunicorn = find_program("gunicorn", "gunicorn", [Path(sys.executable).parent])
        options = [f"--bind={HOST}:{self.port}", "--timeout=600", "--no-control-socket"]
        command = [gunicorn, *options, "placement.wsgi.api:application"]
        return Process(command, log, {"OS_PLACEMENT_CONFIG_DIR": str(self.folder)})
