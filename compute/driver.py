"""The interface that a compute driver implements, and the loading of the configured driver."""

import abc
import time
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import entry_points
from types import MappingProxyType
from typing import Any

from ..objects import RequestSpec
from ..objects.messages.servers import Route, Task
from ..providers import ProviderTree
from ..providers.host import Hypervisor
from ..providers.numa.cells import HostCell
from ..providers.numa.devices import DevicePool
from ..providers.numa.pinning import Pinning
from ..providers.provider import Allocations
from ..settings import Settings, SettingsError

ENTRY_POINTS = "kilonova.drivers"


@dataclass(frozen=True, slots=True)
class Guest:
    """A server, as its host is asked to run it."""

    uuid: str
    name: str
    node: str
    spec: RequestSpec
    allocations: Allocations
    pinning: Pinning | None = None  # if it has NUMA cells, or devices of the driver's pools


class ComputeDriver(abc.ABC):
    """The base class of drivers, which describe a host's resources and run its guests.

    A method may be a coroutine. Any other method runs in a thread, so it is free to block.
    """

    hypervisor = Hypervisor()  # with the ``moves`` and ``tasks`` that it can do: none, by default
    # Under Nova's names, such as supports_image_type_qcow2. Each becomes a COMPUTE_* trait.
    capabilities: Mapping[str, bool] = MappingProxyType({})

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.booted_at = time.time()  # a driver that knows when its machine started says so

    def get_available_nodes(self) -> Sequence[str] | Awaitable[Sequence[str]]:
        """Name the nodes that this host manages. Each is the root of a provider tree."""
        return [self.settings.default.host]

    @abc.abstractmethod
    def update_provider_tree(
        self, provider_tree: ProviderTree, nodename: str, allocations: Any = None
    ) -> Awaitable[None] | None:
        """Edit the node's tree to match the machine. Leave what the driver does not own."""

    def get_numa_cells(self, nodename: str) -> Sequence[HostCell] | Awaitable[Sequence[HostCell]]:
        """Describe a node's NUMA cells. A driver that has some must obey ``Guest.pinning``."""
        return ()

    def get_device_pools(
        self, nodename: str
    ) -> Sequence[DevicePool] | Awaitable[Sequence[DevicePool]]:
        """Describe a node's PCI devices, as they are with no guests. Each pool is inventory too."""
        return ()

    @abc.abstractmethod
    def spawn(self, guest: Guest) -> Awaitable[None] | None:
        """Start a guest, or raise. It is not called for a guest that is already listed."""

    @abc.abstractmethod
    def destroy(self, uuid: str) -> Awaitable[None] | None:
        """Remove whatever there is of a guest. There may be nothing."""

    @abc.abstractmethod
    def list_guests(self) -> Sequence[str] | Awaitable[Sequence[str]]:
        """Return the UUIDs of the guests that this host has, stopped or half-moved ones too."""

    def run_task(self, guest: Guest, task: Task) -> Awaitable[None] | None:
        """Do one of ``hypervisor.tasks`` to a guest, or raise. It may have been done already.

        A rebuild replaces the guest with a running one, made from the image in ``guest.spec``.
        A shelve saves it where ``spawn`` on any host will find it, and removes it from this one.
        """
        raise NotImplementedError(f"This driver does not {task.verb} guests.")

    # The stages of a move. Each may be called again after it finished, or was interrupted.
    # `guest` is the server as it is, or is to be, on this host.

    def prepare_move(self, guest: Guest, route: Route) -> Awaitable[None] | None:
        """On the destination: get ready. If this raises, another host is tried."""
        raise NotImplementedError("This driver does not move guests.")

    def send_guest(self, guest: Guest, route: Route) -> Awaitable[None] | None:
        """On the source: hand the guest over, and keep it stopped. An evacuation skips this."""
        raise NotImplementedError("This driver does not move guests.")

    def receive_guest(self, guest: Guest, route: Route) -> Awaitable[None] | None:
        """On the destination: run the guest that was sent or, in an evacuation, build it anew."""
        raise NotImplementedError("This driver does not move guests.")

    def release_source(self, guest: Guest, route: Route) -> Awaitable[None] | None:
        """On the source: drop the old copy. In place, the new one stays."""
        raise NotImplementedError("This driver does not move guests.")

    def clear_destination(self, guest: Guest, route: Route) -> Awaitable[None] | None:
        """On the destination: stop and drop the new copy, if any. In place, the old one stays."""
        raise NotImplementedError("This driver does not move guests.")

    def restore_guest(self, guest: Guest, route: Route) -> Awaitable[None] | None:
        """On the source: run the old copy again. A failed evacuation may have no destination."""
        raise NotImplementedError("This driver does not move guests.")


def load_driver(settings: Settings) -> type[ComputeDriver]:
    """Return the class of the driver that ``compute_driver`` names. Raises ``SettingsError``."""
    name, known = settings.default.compute_driver, entry_points(group=ENTRY_POINTS)
    where = settings.origin("default", "compute_driver") or "[DEFAULT]"
    if name not in known.names:
        problem = f"there is no compute_driver {name}" if name else "compute_driver is not set"
        raise SettingsError(f"{where}: {problem}. Choose from: {', '.join(sorted(known.names))}.")
    problem = f"{where}: compute_driver is {name}, whose entry point {known[name].value}"
    try:
        kind = known[name].load()
    except Exception as error:
        raise SettingsError(f"{problem} did not load: {error!r}.") from error
    if not (isinstance(kind, type) and issubclass(kind, ComputeDriver)):
        raise SettingsError(f"{problem} is not a subclass of kilonova.compute.ComputeDriver.")
    if missing := sorted(kind.__abstractmethods__):
        raise SettingsError(f"{problem} does not define {', '.join(missing)}.")
    return kind
