"""The ironic driver. Each node is a provider that is named by its UUID."""

import asyncio
import logging
from typing import Any, Self

import httpx

from ....objects.errors import KilonovaError
from ....providers import ProviderTree
from ....providers.details import Details
from ....providers.host import Hypervisor
from ....settings import Settings
from ...driver import ComputeDriver, Guest
from ...tracker.reshape import ReshapeNeeded
from .client import IronicClient
from .details import details_of
from .node import IronicNode
from .provisioning import Provisioner
from .resources import inventories_of, wholly_reserved
from .teardowns import Teardowns
from .traits import ReportedTraits, traits_of

LOG = logging.getLogger(__name__)


class IronicDriver(ComputeDriver):
    """Reports ironic's nodes as providers, and deploys one server on each."""

    # Each node reports its own architecture. Only services from before that assume this one.
    hypervisor = Hypervisor("ironic", 1, (("x86_64", "baremetal", "hvm"),))
    # A node has to be reserved for its cleaning before its server's claim is freed.
    reports_after_changes = True

    def __init__(
        self, settings: Settings, transport: httpx.AsyncBaseTransport | None = None
    ) -> None:
        super().__init__(settings)
        options = settings.ironic
        filters = {"conductor_group": options.conductor_group, "shard": options.shard}
        self._filters = {name: value for name, value in filters.items() if value}
        self._reported = ReportedTraits(settings.default.state_path / "ironic_traits.json")
        self._client = IronicClient(options, transport)
        owner = settings.default.host.lower()  # a host keeps its identity when its case changes
        teardowns = Teardowns(settings.default.state_path / "ironic_teardowns")
        self._provisioner = Provisioner(self._client, owner, options.api_max_retries, teardowns)
        self._nodes: dict[str, IronicNode] = {}
        self.node_details: dict[str, Details] = {}
        self._busy: set[str] = set()  # guests that the agent is spawning or destroying
        self._resumed: dict[str, asyncio.Task[None]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        for uuid in list(self._resumed):
            await self._interrupt(uuid)
        await self._client.close()

    async def get_available_nodes(self) -> list[str]:
        """List the nodes, and keep them, so that the rest of the report needs no request."""
        nodes = await self._client.nodes(**self._filters)
        await asyncio.to_thread(self._reported.record, nodes)
        self._nodes = {node.uuid: node for node in nodes}
        self.node_details = {node.uuid: details_of(node) for node in nodes}
        return list(self._nodes)

    async def update_provider_tree(
        self, provider_tree: ProviderTree, nodename: str, allocations: Any = None
    ) -> None:
        node, provider = self._nodes[nodename], provider_tree.data(nodename)
        inventories, usable = inventories_of(node), node.ready
        if provider.inventories.keys() - inventories.keys():
            if allocations is None:
                raise ReshapeNeeded
            held = (consumer["allocations"].get(provider.uuid) for consumer in allocations.values())
            claims = [claim for claim in held if claim]
            if len(claims) == 1 and inventories:
                # The claim covers the whole node, and needs it unreserved to be written.
                claims[0]["resources"] = {name: each.total for name, each in inventories.items()}
                usable = True
            elif claims:  # they cannot be carried over, so the old inventory stays, reserved
                inventories, usable = dict(provider.inventories), False
        provider_tree.update_inventory(
            nodename, inventories if usable else wholly_reserved(inventories)
        )

        traits = traits_of(node)
        lapsed = self._reported.lapsed(nodename, traits, provider.traits)
        provider_tree.remove_traits(nodename, *lapsed)
        provider_tree.add_traits(nodename, *traits)

    async def spawn(self, guest: Guest) -> None:
        self._busy.add(guest.uuid)
        try:
            await self._interrupt(guest.uuid)
            await self._provisioner.claim(guest)
            await self._provisioner.deploy(guest.node, guest.uuid)
        finally:
            self._busy.discard(guest.uuid)

    async def destroy(self, uuid: str) -> None:
        self._busy.add(uuid)
        try:
            await self._interrupt(uuid)
            await self._provisioner.release(uuid)
        finally:
            self._busy.discard(uuid)

    async def list_guests(self) -> list[str]:
        """List the deployed guests, and resume any deployment that a crash interrupted.

        A listed guest counts as built, so a half-built one is left out until it is finished.
        """
        guests = []
        for node in await self._client.nodes(associated="true"):
            if (uuid := node.instance_uuid) is None or not self._provisioner.owns(node):
                continue
            if not node.half_built:
                guests.append(uuid)
            elif uuid not in self._busy and uuid not in self._resumed:
                self._resumed[uuid] = asyncio.create_task(self._resume(node.uuid, uuid))
        return guests

    async def _resume(self, node_uuid: str, uuid: str) -> None:
        try:
            try:
                await self._provisioner.deploy(node_uuid, uuid)
            except KilonovaError as error:
                LOG.warning("Releasing the node of the half-built server %s. %s", uuid, error)
                await self._provisioner.release(uuid)
        except KilonovaError as error:
            LOG.warning("The node %s could not be released. %s", node_uuid, error)
        finally:
            self._resumed.pop(uuid, None)

    async def _interrupt(self, uuid: str) -> None:
        """Cancel the resumed deployment of a guest, if there is one."""
        if task := self._resumed.pop(uuid, None):
            task.cancel()
            await asyncio.wait([task])
