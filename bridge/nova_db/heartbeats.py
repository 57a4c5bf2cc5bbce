"""Finding which of a cell's compute services have stopped reporting.

A service is heard when its ``report_count`` moves, so nobody's clock matters. Silence is measured
on a clock that runs only while the cell is being read, so an outage of its database marks no host
down.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...settings import Settings
from .tables import IS_COMPUTE, host_uuid

_BEATS = sa.text(
    "SELECT host, report_count, TIMESTAMPDIFF(SECOND, IFNULL(last_seen_up, created_at), :now)"
    f" FROM services WHERE {IS_COMPUTE}"
)


class HeartbeatTracker:
    """Follows the report counts of one cell's services, and keeps the set of ``silent`` hosts."""

    def __init__(self, settings: Settings) -> None:
        options = settings.default
        self._down_time = options.service_down_time
        if self._down_time <= options.report_interval:  # Nova raises it by itself, to this
            self._down_time = 2.5 * options.report_interval
        self._grace = min(2 * options.report_interval, self._down_time)
        self._interval = min(options.report_interval, self._down_time / 2) / 2
        self._longest_step = 2 * (self._interval + settings.bridge.poll_interval)
        self._seconds = 0.0
        self._applied_at: float | None = None
        # By host UUID: its report count, when that last moved, and until when it is unconfirmed.
        self._heard: dict[str, tuple[int, float, float]] = {}
        self.silent: set[str] = set()
        self.unconfirmed: set[str] = set()
        """The silent hosts that are known only by a timestamp, and have had no time to report."""

    def is_due(self, at: float) -> bool:
        """Return whether it is time to read the report counts again."""
        return self._applied_at is None or at >= self._applied_at + self._interval

    async def poll(self, snapshot: AsyncConnection, now: datetime) -> Sequence[Any]:
        """Return each service's host, its report count, and the age of its last report."""
        return (await snapshot.execute(_BEATS, {"now": now})).all()

    def apply(self, beats: Sequence[Any], at: float) -> None:
        """Update the silent hosts from the rows that ``poll`` returned."""
        if self._applied_at is not None:
            self._seconds += min(at - self._applied_at, self._longest_step)
        self._applied_at, seconds = at, self._seconds
        before, self._heard = self._heard, {}
        for name, count, age in beats:
            uuid = host_uuid(name)
            if (last := before.get(uuid)) is None:
                age = self._down_time + 1 if age is None else max(age, 0)
                last = count, seconds - age, seconds + self._grace
            self._heard[uuid] = last if last[0] == count else (count, seconds, seconds)
        limit = seconds - self._down_time
        self.silent = {uuid for uuid, (_, when, _) in self._heard.items() if when < limit}
        self.unconfirmed = {uuid for uuid in self.silent if seconds < self._heard[uuid][2]}
