"""A simulated cloud for a test, which runs on a thread of the test's process.

Every method blocks until its work is done, and the cloud has an event loop of its own. So plain
tests and async tests use it alike.
"""

import contextlib
import json
import logging
import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import anyio.from_thread
import openstack.config
import openstack.connection
import yaml

from ..api.identity.passwords import Credentials
from ..fleet import Fleet, read_fleet, uniform_fleet
from ..objects.errors import KilonovaError
from ..objects.suggestions import unknown
from ..rpc import SchedulerAPI
from ..runtime.api import adopted
from .configuration import Configuration, Options
from .in_process import open_in_process
from .scheduler_client import SchedulerClient
from .services import Logged, Services

SERVICES = ("scheduler", "conductor", "api")  # each calls only those before it
USUAL_HOSTS = 3


class Cloud(Logged):
    """A new cloud that runs inside a `with` block, and keeps its files in an empty folder.

    It has a number of ``hosts`` as `kilonova up --hosts` makes them, or else a ``fleet``: the path
    of a fleet file, or the same data. ``options`` are those of the configuration, by section.
    """

    scheduler: SchedulerAPI

    def __init__(
        self,
        folder: Path | str,
        *,
        hosts: int | None = None,
        fleet: Path | str | Mapping[str, object] | None = None,
        options: Options | None = None,
    ) -> None:
        if hosts is not None and fleet is not None:
            raise TypeError("A cloud takes hosts or a fleet, not both.")
        if hosts is not None and not isinstance(hosts, int):
            raise TypeError('hosts is a number. To describe them, give fleet={"hosts": [...]}.')
        self.folder = Path(folder).resolve()
        self.clouds_yaml = self.folder / "clouds.yaml"
        self._host_count = USUAL_HOSTS if hosts is None else hosts
        self._fleet, self._options = fleet, options or {}
        self._transport_url = "memory://"
        self._services = Services(self.folder)

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._services)
            if any(self.folder.iterdir()):
                raise KilonovaError(f"A new cloud needs an empty folder, and {self.folder} is not.")
            self._config = Configuration(self._services, self._transport_url, self._options)
            settings, fleet = self._config.settings, adopted(self._read_fleet())

            log = logging.getLogger("kilonova")
            stack.callback(log.setLevel, log.level)
            log.setLevel(logging.DEBUG if settings.default.debug else logging.INFO)

            portal = self._portal = stack.enter_context(anyio.from_thread.start_blocking_portal())
            on_its_loop = portal.wrap_async_context_manager
            parts = self._parts = stack.enter_context(on_its_loop(open_in_process(settings, fleet)))
            self._start_all_services()
            portal.call(parts.start_hosts, [host.name for host in fleet.hosts if not host.down])
            auth = self._logins()["kilonova"]["auth"]
            admin = Credentials(auth["username"], auth["password"], auth["project_name"])
            stack.enter_context(on_its_loop(parts.baremetal(self.url, admin)))

            client = SchedulerClient(parts.cloud.transport, settings, parts.loop)
            self.scheduler = parts.levels.govern("scheduler", client)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    @property
    def url(self) -> str:
        """The root of the REST APIs."""
        return str(self._logins()["kilonova"]["auth"]["auth_url"]).removesuffix("/identity/v3")

    @property
    def hosts(self) -> list[str]:
        """The names of the simulated hosts, in order."""
        return list(self._parts.hosts)

    def connect(self, user: str = "admin") -> openstack.connection.Connection:
        """Return an openstacksdk connection, which is closed with the cloud."""
        logins = {login["auth"]["username"]: login for login in self._logins().values()}
        _check("user", user, logins)
        config = openstack.config.OpenStackConfig(load_yaml_config=False, load_envvars=False)
        connection = openstack.connection.Connection(config=config.get_one(**logins[user]))
        self._stack.callback(connection.close)
        return connection

    def environment(self) -> dict[str, str]:
        """Return this process's environment, with ``OS_*`` set to this cloud and no other."""
        others = {name: text for name, text in os.environ.items() if not name.startswith("OS_")}
        return others | {"OS_CLIENT_CONFIG_FILE": str(self.clouds_yaml), "OS_CLOUD": "kilonova"}

    def stop_service(self, name: str) -> None:
        """Stop ``api``, ``conductor`` or ``scheduler``. Requests for it wait on the bus."""
        _check("service", name, SERVICES)
        if self._is_running(name):
            self._stop_service(name)

    def start_service(self, name: str) -> None:
        """Start a service again, and return once it takes requests."""
        _check("service", name, SERVICES)
        if not self._is_running(name):
            self._start_service(name)

    def stop_host(self, name: str) -> None:
        """Stop a host's agent, and return once the cloud counts the host as down."""
        _check("host", name, self._parts.hosts)
        if name in self._parts.agents.running:
            self._portal.call(self._parts.stop_host, name)

    def start_host(self, name: str) -> None:
        """Start a host's agent, and return once the host takes servers."""
        _check("host", name, self._parts.hosts)
        if name not in self._parts.agents.running:
            if not self._is_running("conductor"):
                raise KilonovaError(f'The host "{name}" needs the conductor, which is stopped.')
            self._portal.call(self._parts.start_hosts, [name])
            self._portal.call(self._parts.let_liveness_spread)

    def fail_builds(self, host: str, failing: bool = True) -> None:
        """Have a host fail every build and every move to it, or stop failing them."""
        _check("host", host, self._parts.hosts)
        driver = self._parts.simulated.drivers[host]
        driver.machine = replace(driver.machine, fail_builds=failing)

    def pin_rpc(self, **versions: str | None) -> None:
        """Cap the RPC version that is sent to ``scheduler``, ``conductor`` or ``compute``.

        Each is a version or a release's name, as in ``[upgrade_levels]``. None lifts the cap.
        """
        self._config.update({"upgrade_levels": versions})
        self._portal.call(self._parts.levels.configure, self._config.settings)

    def logs(self) -> list[tuple[str, str]]:
        """Return each process's command and output. What runs on the thread uses `logging`."""
        return self._services.logs()

    def _start_all_services(self) -> None:
        for name in SERVICES:
            self._start_service(name)

    def _is_running(self, service: str) -> bool:
        return service in self._parts.services.running

    def _start_service(self, name: str) -> None:
        self._portal.call(self._parts.start_service, name)

    def _stop_service(self, name: str) -> None:
        self._portal.call(self._parts.services.stop, name)

    def _read_fleet(self) -> Fleet:
        if self._fleet is None:
            # Out of any aggregate, they are in the default zone, and free to join another.
            return replace(uniform_fleet(self._host_count), aggregates=())
        if isinstance(self._fleet, str | Path):
            return read_fleet(self._fleet, self._config.settings)
        path = self.folder / "fleet.json"
        path.write_text(json.dumps(self._fleet, indent=2))
        return read_fleet(path, self._config.settings)

    def _logins(self) -> dict[str, Any]:
        return dict(yaml.safe_load(self.clouds_yaml.read_bytes())["clouds"])


def _check(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise unknown(kind, name, known)
