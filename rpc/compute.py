"""The client of kilonova's compute agents. Results come back as calls on the conductor."""

from collections.abc import Mapping
from typing import ClassVar

from ..objects.server import Attempt
from ..settings import Settings
from .client import RpcClient
from .context import Context
from .envelope import Json
from .levels import Levels
from .transport import Transport


class ComputeAPI:
    TOPIC = "kilonova-compute"
    VERSIONS: ClassVar[Mapping[str, str]] = {
        "1.0": "Builds and destroys",
        "1.1": "Moves",
    }

    def __init__(self, transport: Transport, settings: Settings, levels: Levels) -> None:
        self._client = levels.govern("compute", RpcClient(transport, topic=self.TOPIC))
        # After this long the step is sent again, or elsewhere, so an unread message is useless.
        self._life = settings.conductor.lease_time

    async def build_server(
        self,
        context: Context,
        host: str,
        attempt: Attempt,
        *,
        name: str,
        node: str,
        request_spec: Json,
        allocations: Mapping[str, Mapping[str, int]],
    ) -> None:
        await self._cast(
            context,
            host,
            "build_server",
            attempt=attempt,
            name=name,
            node=node,
            request_spec=request_spec,
            allocations=allocations,
        )

    async def destroy_server(self, context: Context, host: str, attempt: Attempt) -> None:
        await self._cast(context, host, "destroy_server", attempt=attempt)

    async def _cast(self, context: Context, host: str, method: str, /, **args: object) -> None:
        await self._client.cast(
            context, method, args, version="1.0", server=host, expires=self._life
        )
