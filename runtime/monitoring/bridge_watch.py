"""A scheduler's warning that no bridge is running, so that Nova's dead hosts still look up."""

import contextlib
import logging
import math
from collections.abc import AsyncIterator
from dataclasses import dataclass

from ...rpc.periodic import every
from ...settings import Settings
from ...store import Store, services
from ...store.process_leases import BRIDGE_LEASE

LOG = logging.getLogger(__name__)
_REPEAT_SECONDS = 60


@dataclass
class BridgeWatch:
    """How long no bridge has reported. ``silence`` is None unless the store's hosts are Nova's."""

    limit: float
    silence: float | None = None

    @property
    def is_stale(self) -> bool:
        return self.silence is not None and self.silence > self.limit


@contextlib.asynccontextmanager
async def watching_bridge(settings: Settings, store: Store) -> AsyncIterator[BridgeWatch]:
    """Follow the bridge's reports inside the block, and log when they stop and when they resume."""
    watch = BridgeWatch(max(settings.bridge.max_lag, settings.bridge.lease_time))
    warned_at = -math.inf

    async def look() -> None:
        nonlocal warned_at
        if not await services.is_bridged(store):
            return
        reported_at, was_stale = await BRIDGE_LEASE.last_report(store), watch.is_stale
        now = store.clock()
        watch.silence = math.inf if reported_at is None else max(now - reported_at, 0)
        if watch.is_stale and (not was_stale or now >= warned_at + _REPEAT_SECONDS):
            warned_at = now
            LOG.warning(
                "No bridge has reported%s. Hosts that have died or been disabled still look up, "
                "and new ones are not seen. Start `kilonova bridge`.",
                "" if reported_at is None else f" for {watch.silence:.0f} s",
            )
        elif was_stale and not watch.is_stale:
            LOG.info("A bridge reports again.")

    await look()
    async with every(watch.limit / 6, "The check on the bridge", look):
        yield watch
