"""Moves a node through ironic's provision states.

Each operation reads the node before every step. So it can continue from wherever an earlier one
stopped, and a request whose answer was lost does no harm.
"""

import asyncio
import contextlib
import json
from collections.abc import Awaitable, Callable

from ....objects.errors import Conflict, KilonovaError, NotFound, Unavailable
from ...driver import Guest
from .client import IronicClient
from .node import CLEANING, DEPLOYING, NOT_DEPLOYED, OWNER, IronicNode
from .teardowns import Teardowns


class Provisioner:
    """Claims, deploys and releases nodes for one agent."""

    def __init__(
        self, client: IronicClient, owner: str, max_retries: int, teardowns: Teardowns
    ) -> None:
        self._client = client
        self._owner = owner
        self._max_retries = max_retries
        self._teardowns = teardowns

    def owns(self, node: IronicNode) -> bool:
        return node.instance_uuid is not None and node.owner == self._owner

    async def claim(self, guest: Guest) -> None:
        """Reserve a node for a guest by setting its instance_uuid.

        Ironic lets only one be set, so two servers cannot get a node whatever our ledger says.
        """

        async def step() -> bool:
            node = await self._client.node(guest.node)
            if node.instance_uuid == guest.uuid and self.owns(node):
                return True
            if not node.ready:
                raise KilonovaError(f"The node {node.uuid} is {_why_not_ready(node)}.")
            info = _instance_info(guest, node) | {OWNER: self._owner}
            await self._client.patch(
                node.uuid,
                {"op": "add", "path": "/instance_uuid", "value": guest.uuid},
                *(
                    {"op": "add", "path": f"/instance_info/{key}", "value": value}
                    for key, value in info.items()
                ),
            )
            return True

        await self._repeat(step)

    async def deploy(self, node_uuid: str, guest_uuid: str) -> None:
        """Return once a claimed node is active. Ironic has its own limit on how long that takes."""
        asked = False

        async def step() -> bool:
            nonlocal asked
            node = await self._client.node(node_uuid)
            state = node.provision_state
            if node.instance_uuid != guest_uuid:
                raise KilonovaError(f"The node {node_uuid} was released during its deployment.")
            if state == "available" and not asked:
                if faults := await self._client.faults(node_uuid):
                    raise KilonovaError(f"The node {node_uuid} is not valid. {'; '.join(faults)}")
                await self._client.provision(node_uuid, "active")
                asked = True
            elif state != "active" and state not in DEPLOYING:
                cause = node.last_error or "ironic gave no reason"
                raise KilonovaError(f'The node {node_uuid} ended in "{state}": {cause}')
            return state == "active"

        await self._repeat(step)

    async def release(self, guest_uuid: str) -> None:
        """Return once the guest is off its node. Cleaning goes on without us."""
        asked = False

        async def step() -> bool:
            nonlocal asked
            if (node := await self._node_of(guest_uuid)) is None:
                return True
            state = node.provision_state
            if state in NOT_DEPLOYED or state in CLEANING:
                await self._client.patch(
                    node.uuid,
                    {"op": "remove", "path": "/instance_uuid"},
                    {"op": "add", "path": "/instance_info", "value": {}},
                )
                return True
            if state == "error" and asked:
                raise KilonovaError(f"The node {node.uuid} was not torn down: {node.last_error}")
            if state not in ("deleting", "deploying"):  # ironic interrupts neither
                await asyncio.to_thread(self._teardowns.begin, guest_uuid, node.uuid)
                await self._client.provision(node.uuid, "deleted")
                asked = True
            raise Conflict(f'The node {node.uuid} is still in "{state}".')

        await self._repeat(step)
        self._teardowns.end(guest_uuid)

    async def _node_of(self, guest_uuid: str) -> IronicNode | None:
        """Return the node that has a guest of ours, or that has not been torn down after it."""
        if nodes := await self._client.nodes(instance_uuid=guest_uuid):
            return nodes[0] if self.owns(nodes[0]) else None
        if node_uuid := self._teardowns.node_of(guest_uuid):
            with contextlib.suppress(NotFound):
                node = await self._client.node(node_uuid)
                if node.instance_uuid is None and node.provision_state in ("deleting", "error"):
                    return node
        return None

    async def _repeat(self, step: Callable[[], Awaitable[bool]]) -> None:
        """Repeat a step until it is done. Retry while the node is locked or ironic is away."""
        failures = 0
        for pause in self._client.pauses():
            try:
                if await step():
                    return
                failures = 0
            except (Conflict, Unavailable):
                failures += 1
                if failures > self._max_retries:
                    raise
            await asyncio.sleep(pause)


def _why_not_ready(node: IronicNode) -> str:
    if node.instance_uuid:
        return "taken by another server"
    if node.maintenance:
        return "in maintenance"
    if node.provision_state != "available":
        return f'in the state "{node.provision_state}"'
    return "in an unknown power state"


def _instance_info(guest: Guest, node: IronicNode) -> dict[str, object]:
    """Return what ironic needs to know of a guest to deploy it."""
    flavor, image = guest.spec.flavor, guest.spec.image
    info: dict[str, object] = {
        "display_name": guest.name,
        "vcpus": str(flavor.vcpus),
        "memory_mb": str(flavor.memory_mb),
        "root_gb": str(flavor.root_gb),
    }
    if image and (source := image.set_fields().get("id")):
        info |= {"image_source": source, "image_type": "whole-disk"}

    capabilities, traits = {}, set()
    for key, value in (flavor.set_fields().get("extra_specs") or {}).items():
        scope, _, name = key.partition(":")
        if scope == "capabilities":
            capabilities[name] = value
        elif scope.startswith("trait") and value == "required":
            traits.add(name)
    if capabilities:
        info["capabilities"] = json.dumps(capabilities)
    # Traits pick deploy templates. Ironic refuses one that only the node's provider has.
    if shared := traits & node.traits:
        info["traits"] = sorted(shared)
    return info
