"""A private ironic with fake hardware, behind HTTP basic authentication."""

import sys
from pathlib import Path

import bcrypt
import httpx
from kilonova.testing import PrivateServer, Process, wait_until
from kilonova.testing.server import HOST, USER, find_program, run

CONFIGURATION = """
[DEFAULT]
host = {host}
my_ip = {host}
auth_strategy = http_basic
http_basic_auth_user_file = {folder}/users
rpc_transport = none
enabled_hardware_types = fake-hardware
enabled_boot_interfaces = fake
enabled_deploy_interfaces = fake
enabled_management_interfaces = fake
enabled_power_interfaces = fake
enabled_network_interfaces = noop
enabled_vendor_interfaces = no-vendor
[api]
host_ip = {host}
port = {port}
max_limit = 4
[database]
connection = sqlite:///{folder}/ironic.db
sqlite_synchronous = false
[dhcp]
dhcp_provider = none
[oslo_concurrency]
lock_path = {folder}
"""


class Ironic(PrivateServer):
    ready_text = ""  # it is asked instead

    @property
    def url(self):
        return f"http://{HOST}:{self.port}"

    @property
    def options(self):
        """The driver's `[ironic]` section."""
        login = {"auth_type": "http_basic", "username": USER, "password": self.password}
        return {"endpoint_override": self.url, **login}

    def start(self):
        super().start()
        wait_until(self._has_a_conductor, timeout=150)

    def _prepare(self):
        hashed = bcrypt.hashpw(self.password.encode(), bcrypt.gensalt(4)).decode()
        (self.folder / "users").write_text(f"{USER}:{hashed}\n")
        text = CONFIGURATION.format(host=HOST, port=self.port, folder=self.folder)
        (self.folder / "ironic.conf").write_text(text)
        run([*self._command("ironic-dbsync"), "create_schema"], cwd=self.folder)

    def _launch(self, log):
        return Process(self._command("ironic"), log)

    def _command(self, name):
        program = find_program(name, "ironic", [Path(sys.executable).parent])
        return [program, "--config-file", self.folder / "ironic.conf"]

    def _has_a_conductor(self):
        assert self.process.running, self.process.output()
        try:
            reply = httpx.get(f"{self.url}/v1/drivers", auth=(USER, self.password), trust_env=False)
        except httpx.TransportError:
            return False
        return reply.is_success and reply.json()["drivers"]
