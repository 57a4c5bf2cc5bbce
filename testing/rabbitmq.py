"""A private RabbitMQ node that shares no port, cookie or file with the machine's own."""

import contextlib
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from .certificates import make_certificates
from .process import Process
from .server import HOST, USER, PrivateServer, find_program, free_port, run

# A call to rabbitmqctl takes about a second, so virtual hosts are made ahead, in batches.
VHOST_BATCH = 16

CONFIG = """\
listeners.tcp.1 = {host}:{port}
listeners.ssl.1 = {host}:{tls_port}
ssl_options.cacertfile = {folder}/ca.pem
ssl_options.certfile = {folder}/server.pem
ssl_options.keyfile = {folder}/server.key
ssl_options.verify = verify_none
ssl_options.fail_if_no_peer_cert = false
load_definitions = {folder}/definitions.json
"""


@dataclass(frozen=True)
class TlsTransport:
    """A bus that is reached over TLS, and the CA that signed its broker's certificate."""

    url: str
    ca_file: Path


class RabbitMQ(PrivateServer):
    """A private RabbitMQ node, on which each test gets a virtual host of its own."""

    ready_text = "Server startup complete"

    def __init__(self) -> None:
        super().__init__()
        # Debian's commands on PATH are wrappers that switch to the system node's account.
        self._server, self._ctl, self._epmd = (
            find_program(name, "rabbitmq-server", ["/usr/lib/rabbitmq/bin"])
            for name in ("rabbitmq-server", "rabbitmqctl", "epmd")
        )
        self.name = f"kilonova{self.port}@localhost"
        self.tls_port = free_port()
        self._epmd_port = free_port()
        self._distribution_port = free_port()
        self._port_mapper: Process | None = None
        self._vhosts_made = 0
        self._unused_vhosts: list[str] = []

    def create_bus(self) -> str:
        """Return the transport URL of a virtual host that nobody has used."""
        return self._url(self.port)

    def create_tls_bus(self) -> TlsTransport:
        return TlsTransport(self._url(self.tls_port), self.folder / "ca.pem")

    def ctl(self, *arguments: object) -> str:
        """Run rabbitmqctl against this node."""
        return run([self._ctl, "--quiet", *arguments], env=self._environment(), cwd=self.folder)

    def close(self) -> None:
        try:
            super().close()
        finally:
            if self._port_mapper:
                self._port_mapper.kill()

    def _url(self, port: int) -> str:
        if not self._unused_vhosts:
            self.ctl("import_definitions", self._define_vhosts())
        return f"rabbit://{USER}:{self.password}@{HOST}:{port}/{self._unused_vhosts.pop()}"

    def _define_vhosts(self) -> Path:
        names = [f"bus{self._vhosts_made + number}" for number in range(VHOST_BATCH)]
        everything = {"user": USER, "configure": ".*", "write": ".*", "read": ".*"}
        definitions = {
            "users": [{"name": USER, "password": self.password, "tags": ""}],
            "vhosts": [{"name": name} for name in names],
            "permissions": [{"vhost": name, **everything} for name in names],
        }
        path = self.folder / "definitions.json"
        path.write_text(json.dumps(definitions))
        self._vhosts_made += VHOST_BATCH
        self._unused_vhosts = names
        return path

    def _prepare(self) -> None:
        make_certificates(self.folder)
        self._define_vhosts()
        (self.folder / "enabled_plugins").write_text("[].\n")
        (self.folder / "rabbitmq.conf").write_text(
            CONFIG.format(host=HOST, port=self.port, tls_port=self.tls_port, folder=self.folder)
        )
        # Left to Erlang, epmd would become a daemon and outlive the node.
        self._port_mapper = Process(
            [self._epmd, "-address", HOST, "-port", self._epmd_port], self.folder / "epmd.log"
        )

    def _launch(self, log: Path) -> Process:
        return Process([self._server], log, env=self._environment())

    def _environment(self) -> dict[str, str]:
        folder = self.folder
        return {
            "HOME": str(folder),  # where Erlang keeps the cookie
            "ERL_EPMD_ADDRESS": HOST,
            "ERL_EPMD_PORT": str(self._epmd_port),
            "ERL_FLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "RABBITMQ_ADVANCED_CONFIG_FILE": f"{folder}/advanced.config",
            "RABBITMQ_CONF_ENV_FILE": f"{folder}/rabbitmq-env.conf",
            "RABBITMQ_CONFIG_FILE": f"{folder}/rabbitmq.conf",
            "RABBITMQ_CONFIG_FILES": f"{folder}/conf.d",
            "RABBITMQ_DIST_PORT": str(self._distribution_port),
            "RABBITMQ_ENABLED_PLUGINS_FILE": f"{folder}/enabled_plugins",
            "RABBITMQ_LOG_BASE": f"{folder}/log",
            "RABBITMQ_LOGS": "-",
            "RABBITMQ_MNESIA_BASE": f"{folder}/data",
            "RABBITMQ_NODENAME": self.name,
            "RABBITMQ_SCHEDULER_BIND_TYPE": "u",
            "RABBITMQ_SCHEDULER_BUSY_WAIT_THRESHOLD": "none",
            # Makes the start script exec Erlang, so that the pid we hold is the broker's.
            "RUNNING_UNDER_SYSTEMD": "true",
        }


class RabbitMQCluster:
    """Three private nodes that form a cluster inside a `with` block. Each may be started again."""

    def __init__(self) -> None:
        self.nodes: list[RabbitMQ] = []

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            first = stack.enter_context(RabbitMQ())
            self.nodes = [first, *(stack.enter_context(_JoiningNode(first)) for _ in range(2))]
            self._running = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._running.close()

    def create_bus(self) -> str:
        """Return the transport URL of a virtual host that nobody has used, through every node."""
        first = self.nodes[0]
        hosts = ",".join(f"{USER}:{first.password}@{HOST}:{node.port}" for node in self.nodes)
        return f"rabbit://{hosts}/{first.create_bus().rpartition('/')[2]}"


class _JoiningNode(RabbitMQ):
    """A node that shares another's port mapper and cookie, and joins it at its first start."""

    def __init__(self, first: RabbitMQ) -> None:
        super().__init__()
        self._first, self._epmd_port = first, first._epmd_port

    def _prepare(self) -> None:
        shutil.copy(self._first.folder / ".erlang.cookie", self.folder)
        (self.folder / "enabled_plugins").write_text("[].\n")
        (self.folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = {HOST}:{self.port}\n"
            "cluster_formation.peer_discovery_backend = classic_config\n"
            f"cluster_formation.classic_config.nodes.1 = {self._first.name}\n"
            f"cluster_formation.classic_config.nodes.2 = {self.name}\n"
        )
