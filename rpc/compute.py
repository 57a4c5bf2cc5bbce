"""The client of kilonova's compute agents. Results come back as calls on the conductor."""

import copy
from collections.abc import Mapping
from typing import ClassVar

from ..objects.messages.servers import Attempt, Route, Stage, Task
from ..objects.primitives import Json
from ..settings import Settings
from .client import RpcClient
from .context import Context
from .levels import RELEASES, SERVICE_VERSION, Levels
from .transport.base import Transport
from .versions import is_compatible
from .wire.failures import RPC_FAILURES

_PING_SECONDS = 3


class ComputeAPI:
    """Casts the steps of builds, deletes, moves and tasks to the agent of one host."""

    TOPIC = "kilonova-compute"
    VERSIONS: ClassVar[Mapping[str, str]] = {
        "1.0": "Builds and destroys",
        "1.1": "Moves",
        "1.2": "Power actions, rebuilds and shelving; moves that leave a guest stopped or paused; "
        "dropping a stale copy",
    }
    MOVES = "1.1"
    TASKS = "1.2"

    def __init__(self, transport: Transport, settings: Settings, levels: Levels) -> None:
        self._transport = transport
        self._client = levels.govern("compute", RpcClient(transport, topic=self.TOPIC))
        # A move or a task is only ever given to agents that are known to take it, so the oldest
        # agent's cap need not hold back the others.
        self._uncapped_client = RpcClient(transport, topic=self.TOPIC)
        # After this long the step is sent again, or elsewhere, so an unread message is useless.
        self._expires = settings.conductor.lease_time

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

    async def move_server(
        self,
        context: Context,
        host: str,
        attempt: Attempt,
        *,
        stage: Stage,
        route: Route,
        name: str,
        node: str,
        request_spec: Json,
        allocations: Mapping[str, Mapping[str, int]],
        then: Task | None = None,
    ) -> None:
        """Have a host do one stage of a move. The arguments describe the guest on that host.

        ``then`` is a task to do after the stage, for a guest that is not to be left running.
        """
        args = {"attempt": attempt, "stage": stage, "route": route, "name": name, "node": node}
        args |= {"then": then} if then else {}
        await self._uncapped_client.cast(
            context,
            "move_server",
            args | {"request_spec": request_spec, "allocations": allocations},
            version=self.TASKS if then else self.MOVES,
            server=host,
            expires=self._expires,
        )

    async def run_task(
        self,
        context: Context,
        host: str,
        attempt: Attempt,
        *,
        task: Task,
        name: str,
        node: str,
        request_spec: Json,
        allocations: Mapping[str, Mapping[str, int]],
        then: Task | None = None,
    ) -> None:
        """Have a host do a task to one of its guests, and after it the task ``then``."""
        args = {"attempt": attempt, "task": task, "then": then, "name": name, "node": node}
        await self._uncapped_client.cast(
            context,
            "run_task",
            args | {"request_spec": request_spec, "allocations": allocations},
            version=self.TASKS,
            server=host,
            expires=self._expires,
        )

    async def drop_copy(self, context: Context, host: str, attempt: Attempt) -> None:
        """Have a host remove what it has kept of a server, before that is unshelved there."""
        await self._uncapped_client.cast(
            context,
            "drop_copy",
            {"attempt": attempt},
            version=self.TASKS,
            server=host,
            expires=self._expires,
        )

    async def is_answering(self, context: Context, host: str) -> bool:
        """Return whether an agent, of any release, reads a host's queue and answers at once."""
        if not await self._transport.count_consumers(f"{self.TOPIC}.{host}"):
            return False
        try:
            await self._client.call(
                context,
                "ping",
                {"arg": None},
                version="1.0",
                server=host,
                namespace="baseapi",
                timeout=_PING_SECONDS,
            )
        except RPC_FAILURES:  # the broker has yet to notice that a machine is gone
            return False
        return True

    async def _cast(self, context: Context, host: str, method: str, /, **args: object) -> None:
        await self._client.cast(
            context, method, args, version="1.0", server=host, expires=self._expires
        )


def first_version_with(version: str) -> int:
    """Return the service version from which agents take a compute RPC version."""
    return min(n for n, each in RELEASES.items() if is_compatible(each.compute, version))


def pinned_cap(levels: Levels) -> str:
    """Return the cap towards an agent of this release, which only ``[upgrade_levels]`` lowers."""
    current = copy.copy(levels)
    current.oldest = {"compute": SERVICE_VERSION}
    return current.cap("compute")
