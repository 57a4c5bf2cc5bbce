"""The counters that a scheduler's metrics show."""

import time
from collections import Counter
from dataclasses import dataclass, field


@dataclass(slots=True)
class SchedulerStats:
    """What one scheduling loop has done since it started."""

    placements: int = 0  # requests, however many instances each had
    refusals: Counter[str] = field(default_factory=Counter)  # by the first reason's code
    lost_claims: int = 0
    errors: int = 0
    feed_revisions: int = 0  # how far behind the index was when it last caught up
    caught_up_at: float = field(default_factory=time.monotonic)

    @property
    def feed_seconds(self) -> float:
        """How long ago the index last caught up."""
        return time.monotonic() - self.caught_up_at
