"""Registering a host, and seeing to it that only one agent holds it.

Copies of a state folder share their ``compute_id``, so an agent also names itself by a *holder*:
a UUID that stays the same when it restarts, and that no two running agents have.
"""

import asyncio
import contextlib
import fcntl
import logging
import os
import uuid
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from ..objects.errors import HostTaken
from ..rpc import Context, Transport
from ..rpc.compute import ComputeAPI
from ..rpc.hosts import HostsAPI
from ..rpc.levels import Levels
from ..rpc.periodic import every_until, until_answered
from ..settings import Settings
from .driver import ComputeDriver

LOG = logging.getLogger(__name__)

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


@contextlib.contextmanager
def locked_holder(state_path: Path) -> Iterator[str]:
    """Lock a state folder, and yield the holder for this lock and this boot of the machine."""
    state_path.mkdir(parents=True, exist_ok=True)
    with (state_path / "compute.lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise HostTaken(
                f"Another agent is running on {state_path}. Stop it, or give this one a "
                "[DEFAULT] state_path and a host of its own."
            ) from None
        boot = uuid.UUID(_BOOT_ID.read_text().strip()) if _BOOT_ID.exists() else uuid.uuid4()
        status = os.fstat(file.fileno())
        yield str(uuid.uuid5(boot, f"{status.st_dev} {status.st_ino}"))


class Registration:
    """An agent's registration. One with no holder, as a simulated host's is, holds nothing."""

    def __init__(
        self,
        settings: Settings,
        conductor: HostsAPI,
        levels: Levels,
        driver: ComputeDriver,
        identity: str,
        name: str,
        holder: str | None,
    ) -> None:
        self._settings, self._conductor, self._levels = settings, conductor, levels
        self._driver, self._identity, self._holder = driver, identity, holder
        self._level: str | None = None  # the conductor RPC version that it was made with
        self.host_uuid, self.name = "", name

    @contextlib.asynccontextmanager
    async def held(self, transport: Transport) -> AsyncIterator[None]:
        """Register. If another agent takes the host over, end the block with ``HostTaken``."""
        if self._holder:  # this also finds an agent that is too old to name a holder
            compute = ComputeAPI(transport, self._settings, self._levels)
            if await compute.is_answering(Context(), self.name):
                raise HostTaken.for_host(self.name)
        await self._register_when_free()
        seconds = self._settings.default.service_down_time
        async with every_until(HostTaken, seconds, f"Registering {self.name}", self._renew):
            yield

    async def _register_when_free(self) -> None:
        """After a reboot the holder is a new one, which has to wait until the old one is silent."""
        options, now = self._settings.default, asyncio.get_running_loop().time
        if (refusal := await until_answered(self._try_to_register)) is None:
            return
        patience = options.service_down_time + 2 * options.report_interval
        LOG.warning("%s Waiting up to %g s for that agent to fall silent.", refusal, patience)
        deadline = now() + patience
        while refusal := await until_answered(self._try_to_register):
            if now() >= deadline:
                raise refusal
            await asyncio.sleep(min(1, options.report_interval))

    async def _try_to_register(self) -> HostTaken | None:
        try:
            await self._register()
        except HostTaken as refusal:
            return refusal
        return None

    async def _register(self) -> None:
        level, driver = self._levels.cap("conductor"), self._driver
        self.host_uuid, self.name = await self._conductor.register_host(
            self._context(), self._identity, self.name, driver.hypervisor, driver.booted_at
        )
        self._level = level

    async def _renew(self) -> None:
        if self._level != self._levels.cap("conductor"):
            await self._register()  # an older conductor stores only what it knows
        elif self._holder:
            await self._conductor.check_holder(self._context(), self.host_uuid)

    def _context(self) -> Context:
        return Context(holder=self._holder)
