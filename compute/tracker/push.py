"""The resource tracker's calls to the conductor, in whichever RPC version is allowed."""

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pydantic

from ...objects.errors import Conflict, InvalidProvider, KilonovaError, StaleGeneration
from ...providers import Provider
from ...providers.details import Details
from ...providers.tree import NODE_TRAIT, EditRefusal, TreeEdit
from ...rpc import Context
from ...rpc.hosts import HostsAPI

_WAITING = (
    "Waiting to {}: that needs conductor RPC 1.1, and the cap is 1.0. "
    "Upgrade every conductor, and unpin [upgrade_levels] conductor."
)


class VersionCapped(KilonovaError):
    """The work has to wait for the conductors to be upgraded."""


class ReportClient:
    """Reads one host's providers and allocations from the conductor, and pushes edits to it."""

    def __init__(self, conductor: HostsAPI, host_uuid: str) -> None:
        self._conductor = conductor
        self._host_uuid = host_uuid
        self._details: dict[str, Details] = {}  # as they are stored, by the node's UUID

    async def providers(self, context: Context, sharing_keys: Collection[str]) -> list[Provider]:
        """Return the host's providers, and sharing providers in its aggregates or in the keys."""
        found = await self._conductor.get_provider_tree(context, self._host_uuid, sharing_keys)
        return _providers().validate_python(found)

    def check_can_reshape(self) -> None:
        if not self._conductor.can_reshape:
            raise VersionCapped(_WAITING.format("reshape"))

    async def allocations(self, context: Context, providers: Sequence[str]) -> dict[str, Any]:
        """Return the allocations on these providers, by consumer, in the form that drivers edit."""
        return await self._conductor.get_allocations(context, providers) if providers else {}

    async def push_details(
        self, context: Context, nodes: Mapping[str, Details], stored: Collection[str]
    ) -> None:
        """Send the details that have changed. Those of a node are resent until it is ``stored``."""
        self._details = {uuid: each for uuid, each in self._details.items() if uuid in stored}
        changed = {uuid: each for uuid, each in nodes.items() if each != self._details.get(uuid)}
        if changed and self._conductor.can_report_details:
            await self._conductor.report_details(context, self._host_uuid, changed)
            self._details |= {uuid: each for uuid, each in changed.items() if uuid in stored}

    async def push(self, context: Context, edits: Sequence[TreeEdit]) -> list[EditRefusal]:
        """Send the edits, and return a refusal for each node whose edit was not stored."""
        if not edits:
            return []
        if self._conductor.can_reshape:
            refusals = await self._conductor.report_trees(context, self._host_uuid, edits)
            return [EditRefusal(**refusal) for refusal in refusals]
        too_new = {
            edit.node for edit in edits if edit.held is not None or _edits_sharing_provider(edit)
        }
        waiting = [
            EditRefusal(node, _WAITING.format("reshape or share a pool")) for node in too_new
        ]
        return waiting + await self._push_1_0(context, [e for e in edits if e.node not in too_new])

    async def _push_1_0(self, context: Context, edits: Sequence[TreeEdit]) -> list[EditRefusal]:
        """Push with RPC 1.0, which refuses a push as a whole, halving it to find the bad nodes."""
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


def _edits_sharing_provider(edit: TreeEdit) -> bool:
    return any(p.is_pool and not p.parent_uuid and NODE_TRAIT not in p.traits for p in edit.changed)


@functools.cache
def _providers() -> pydantic.TypeAdapter[list[Provider]]:
    return pydantic.TypeAdapter(list[Provider])
