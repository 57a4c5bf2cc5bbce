"""Starts and runs a compute agent, and keeps the UUID that identifies it across restarts."""

import contextlib
import functools
import os
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from ..objects.errors import KilonovaError
from ..rpc import Context, RpcServer, Transport
from ..rpc.compute import ComputeAPI
from ..rpc.conductor import ConductorAPI
from ..rpc.hosts import HostsAPI
from ..rpc.levels import Levels
from ..rpc.periodic import every, until_answered
from ..settings import Settings
from .driver import ComputeDriver
from .guests import Guests
from .manager import ComputeManager
from .registration import Registration
from .tracker.inventories import IgnoredSettings
from .tracker.provider_config import ProviderConfig
from .tracker.tracker import ResourceTracker


@contextlib.asynccontextmanager
async def serve_agent(
    settings: Settings,
    transport: Transport,
    levels: Levels,
    driver: ComputeDriver,
    identity: str,
    name: str,
    ignored: IgnoredSettings | None = None,
    additions: ProviderConfig | None = None,
    *,
    is_plain: bool = False,
    holder: str | None = None,
) -> AsyncIterator[ResourceTracker]:
    """Register a host, then send its heartbeats and reports and serve its RPC until exit.

    The context is entered once the host can be scheduled to. ``is_plain`` says that it has no NUMA
    cells or device pools on record, which spares each of thousands of simulated hosts a call. With
    a ``holder``, this raises ``HostTaken`` if another agent holds the host, or takes it over.
    """
    conductor = HostsAPI(transport, settings, levels)
    options = settings.default
    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        if isinstance(driver, contextlib.AbstractAsyncContextManager):
            await enter(driver)
        registration = Registration(settings, conductor, levels, driver, identity, name, holder)
        await enter(registration.held(transport))
        host_uuid, name = registration.host_uuid, registration.name
        tracker = ResourceTracker(
            driver, conductor, host_uuid, name, ignored, additions, is_plain=is_plain
        )

        async def after_change(context: Context, freed: set[str]) -> None:
            if getattr(driver, "reports_after_changes", False):
                await tracker.report(context)
                await tracker.check_reported(context, freed)

        manager = ComputeManager(
            Guests(driver, tracker.numa),
            ConductorAPI(transport, settings, levels, holder),
            host_uuid,
            after_change,
        )

        async def repeat(what: str, task: Callable[[], Awaitable[None]]) -> None:
            """Do a task now, and then on its own timer, so that a stuck one holds up no other."""
            await until_answered(task)
            await enter(every(options.update_resources_interval, what, task))

        # Heartbeats start first, as a driver can be slow. Stale copies go before any work is
        # taken. The queue comes before the report, so that a new host can receive its first build.
        heartbeat = functools.partial(conductor.heartbeat, Context(), host_uuid)
        await enter(every(options.report_interval, "A heartbeat", heartbeat))
        await repeat(f"The check of the guests on {name}", lambda: manager.check_guests(Context()))
        await enter(
            RpcServer(transport, [manager], topic=ComputeAPI.TOPIC, server=name, shared=False)
        )
        await repeat(f"The report of {name}", lambda: tracker.report(Context()))
        yield tracker


def stored_identity(state_path: Path) -> str:
    """Return the agent's UUID from the file ``compute_id``, which the first start creates."""
    path = state_path / "compute_id"
    if not path.exists():
        state_path.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".new")
        with draft.open("w") as file:
            file.write(f"{uuid.uuid4()}\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    try:
        return str(uuid.UUID(path.read_text(encoding="utf-8-sig").strip()))
    except ValueError:
        raise KilonovaError(f"{path} must hold this agent's UUID, and nothing else.") from None
