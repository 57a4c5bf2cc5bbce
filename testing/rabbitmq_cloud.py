"""A simulated cloud for a test, whose services are processes that meet on RabbitMQ."""

import re
import signal
from collections.abc import Mapping
from pathlib import Path

from ..settings import SettingsError, hide_password
from .cloud import SERVICES, Cloud
from .configuration import Options
from .in_process import STOP_SECONDS
from .process import Process
from .services import all_ready

_RELOADED = "Read [upgrade_levels] again"


class RabbitMQCloud(Cloud):
    """A `Cloud` whose api, conductor and scheduler are processes, on a virtual host of its own.

    The hosts' agents still run in the test's process, so that a fleet of any size starts quickly.
    """

    def __init__(
        self,
        folder: Path | str,
        transport_url: str,
        *,
        hosts: int | None = None,
        fleet: Path | str | Mapping[str, object] | None = None,
        options: Options | None = None,
    ) -> None:
        super().__init__(folder, hosts=hosts, fleet=fleet, options=options)
        if not transport_url.startswith("rabbit://"):
            raise SettingsError(
                "The broker must be named as rabbit://USER:PASSWORD@HOST:PORT/VHOST, "
                f"not as {hide_password(transport_url)}."
            )
        self.transport_url = self._transport_url = transport_url
        self._processes: dict[str, Process] = {}

    def pin_rpc(self, **versions: str | None) -> None:
        super().pin_rpc(**versions)
        for process in self._processes.values():
            if process.running:
                times = process.output().count(_RELOADED) + 1
                process.signal(signal.SIGHUP)
                process.wait_for(re.compile(rf"(?s)\A(?>.*?{re.escape(_RELOADED)}){{{times}}}"))

    def _start_all_services(self) -> None:
        # The processes do not read the fleet, so they get its aliases as options.
        aliases = self._parts.cloud.settings.pci.alias
        self._config.update({"pci": {"alias": [a.model_dump(exclude_none=True) for a in aliases]}})
        all_ready(*map(self._launch, SERVICES))

    def _is_running(self, service: str) -> bool:
        return self._processes[service].running

    def _start_service(self, name: str) -> None:
        all_ready(self._launch(name))

    def _stop_service(self, name: str) -> None:
        self._processes[name].stop(STOP_SECONDS)

    def _launch(self, name: str) -> Process:
        process = self._services.start(name, "--config-file", self._config.path, wait=False)
        self._processes[name] = process
        return process
