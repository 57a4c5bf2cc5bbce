"""Which of a cell's compute services have stopped reporting.

A service is heard when its ``report_count`` moves, so nobody's clock matters. Silence is measured
on a clock that runs only while the cell is being read, so an outage of its database ages no host.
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
    def __init__(self, settings: Settings) -> None:
        options = settings.default
        self._down_time = options.service_down_time
        if self._down_time <= options.report_interval:  # Nova raises it by itself, to this
            self._down_time = 2.5 * options.report_interval
        self._grace = min(2 * options.report_interval, self._down_time)
        self._interval = min(options.report_interval, self._down_time / 2) / 2
        self._longest_step = 2 * (self._interval + settings.bridge.poll_interval)
        self._seconds = 0.0
        self._taken_at: float | None = None
        self._heard: dict[str, tuple[int, float, float]] = {}  # count, when, and in doubt until
        self.silent: set[str] = set()
        self.doubted: set[str] = set()
        """The silent ones that are known only by a timestamp, and have had no time to report."""

    def is_due(self, at: float) -> bool:
        return self._taken_at is None or at >= self._taken_at + self._interval

    async def look(self, snapshot: AsyncConnection, now: datetime) -> Sequence[Any]:
        return (await snapshot.execute(_BEATS, {"now": now})).all()

    def take(self, beats: Sequence[Any], at: float) -> None:
        if self._taken_at is not None:
            self._seconds += min(at - self._taken_at, self._longest_step)
        self._taken_at, seconds = at, self._seconds
        before, self._heard = self._heard, {}
        for name, count, age in beats:
            uuid = host_uuid(name)
            if (last := before.get(uuid)) is None:
                age = self._down_time + 1 if age is None else max(age, 0)
                last = count, seconds - age, seconds + self._grace
            self._heard[uuid] = last if last[0] == count else (count, seconds, seconds)
        limit = seconds - self._down_time
        self.silent = {uuid for uuid, (_, when, _) in self._heard.items() if when < limit}
        self.doubted = {uuid for uuid in self.silent if seconds < self._heard[uuid][2]}
