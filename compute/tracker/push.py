"""The tracker's exchanges with the conductor, in whichever RPC version is allowed."""

import functools
from collections.abc import Collection, Sequence
from typing import Any

import pydantic

from ...objects.errors import Conflict, InvalidProvider, KilonovaError, StaleGeneration
from ...providers import Provider
from ...providers.tree import NODE_TRAIT, EditRefusal, TreeEdit
from ...rpc import Context
from ...rpc.hosts import HostsAPI

_WAITING = (
    "Waiting to {}: that needs conductor RPC 1.1, and the cap is 1.0. "
    "Upgrade every conductor, and unpin [upgrade_levels] conductor."
)


class VersionCapped(KilonovaError):
    """The work has to wait for the conductors to be upgraded."""


class Pusher:
    def __init__(self, conductor: HostsAPI, host_uuid: str) -> None:
        self._conductor = conductor
        self._host_uuid = host_uuid

    async def providers(self, context: Context, named_pools: Collection[str]) -> list[Provider]:
        found = await self._conductor.get_provider_tree(context, self._host_uuid, named_pools)
        return _providers().validate_python(found)

    def check_can_reshape(self) -> None:
        if not self._conductor.can_reshape:
            raise VersionCapped(_WAITING.format("reshape"))

    async def allocations(self, context: Context, providers: Sequence[str]) -> dict[str, Any]:
        return await self._conductor.get_allocations(context, providers) if providers else {}

    async def push(self, context: Context, edits: Sequence[TreeEdit]) -> list[EditRefusal]:
        if not edits:
            return []
        if self._conductor.can_reshape:
            refusals = await self._conductor.report_trees(context, self._host_uuid, edits)
            return [EditRefusal(**refusal) for refusal in refusals]
        too_new = {edit.node for edit in edits if edit.held is not None or _edits_a_pool(edit)}
        waiting = [
            EditRefusal(node, _WAITING.format("reshape or share a pool")) for node in too_new
        ]
        return waiting + await self._push_1_0(context, [e for e in edits if e.node not in too_new])

    async def _push_1_0(self, context: Context, edits: Sequence[TreeEdit]) -> list[EditRefusal]:
        """Version 1.0 refuses a push as a whole, so halve it until each bad node stands alone."""
        changed = [provider for edit in edits for provider in edit.changed]
        removed = {uuid: n for edit in edits for uuid, n in edit.removed.items()}
        try:
            if edits:
                await self._conductor.update_provider_tree(
                    context, self._host_uuid, changed, removed
                )
        except (Conflict, InvalidProvider) as error:
            if len(edits) == 1:
                return [EditRefusal(edits[0].node, str(error), isinstance(error, StaleGeneration))]
            half = len(edits) // 2
            first = await self._push_1_0(context, edits[:half])
            return first + await self._push_1_0(context, edits[half:])
        return []


def _edits_a_pool(edit: TreeEdit) -> bool:
    return any(p.is_pool and not p.parent_uuid and NODE_TRAIT not in p.traits for p in edit.changed)


@functools.cache
def _providers() -> pydantic.TypeAdapter[list[Provider]]:
    return pydantic.TypeAdapter(list[Provider])
