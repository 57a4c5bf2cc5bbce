"""Sharing a conductor among projects: how many servers each may have in hand, and write at once."""

import contextlib
from collections import Counter
from collections.abc import AsyncIterator

from ..concurrency import ProjectSlots
from ..objects.errors import Unavailable

MAX_IN_FLIGHT = 40_000  # counts servers, not requests, as one request may hold many
MAX_PLAIN_WRITE = 50  # servers


class Admission:
    """Counts each project's servers that wait for the database, the scheduler or the broker."""

    def __init__(self) -> None:
        self._in_flight: Counter[str] = Counter()
        self._total = 0
        self._large_writes = ProjectSlots(1)

    @property
    def is_full(self) -> bool:
        return self._total >= MAX_IN_FLIGHT

    def check(self, project_id: str, count: int = 1) -> None:
        """Raise ``Unavailable`` if more servers would give a project more than they leave free.

        So one project can have half of the room, and a second half of the rest.
        """
        own = self._in_flight[project_id]
        if own + count > MAX_IN_FLIGHT - self._total - count:
            raise Unavailable(
                f"The conductor is overloaded: {own:,} servers wait in it for this project, "
                f"and there is no room for {count:,} more. Try again later."
            )

    def add(self, project_id: str, count: int) -> None:
        self._in_flight[project_id] += count
        self._total += count

    def remove(self, project_id: str, count: int) -> None:
        self.add(project_id, -count)
        if not self._in_flight[project_id]:
            del self._in_flight[project_id]

    @contextlib.asynccontextmanager
    async def admitting(self, project_id: str, count: int) -> AsyncIterator[None]:
        """Check that new servers have room, and hold it and a turn to write them in the block."""
        self.check(project_id, count)
        self.add(project_id, count)
        try:
            async with self.turn_to_write(project_id, count):
                yield
        finally:
            self.remove(project_id, count)

    def turn_to_write(
        self, project_id: str, count: int
    ) -> contextlib.AbstractAsyncContextManager[None]:
        """Have a project's large writes go one at a time.

        Otherwise they would all join one commit, for which every other project would have to wait.
        """
        if count <= MAX_PLAIN_WRITE:
            return contextlib.nullcontext()
        return self._large_writes.slot(project_id)
