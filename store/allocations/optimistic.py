"""Committing a round's claims in one round trip, when nobody else has written meanwhile.

An index that has caught up holds the providers and usages exactly as they are stored at its
revision. So the ledger can check claims against those, and the database need only confirm that the
revision is still the latest and that the consumers are new.
"""

import contextlib
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from ...objects.errors import InvalidRequest, KilonovaError
from ...providers.index.delta import IndexDelta
from ...providers.index.index import Index
from ..engine.sql import Statements
from ..engine.unit_of_work import Prefetch, UnitOfWork
from ..feed import FeedEntry
from ..store import Store
from .claims import Claim

_MAX_PAUSE = 64  # rounds


class OptimisticClaims:
    """Tries the short way to commit claims. Each failure in a row doubles a pause in trying."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._pause = 1
        self._rounds_to_skip = 0

    async def commit(self, index: Index, claims: Sequence[Claim]) -> IndexDelta | None:
        """Commit all of the claims and return what that changed, or else commit none."""
        self._rounds_to_skip -= 1
        if self._rounds_to_skip >= 0 or self._store.database.address.dialect.logs_failed_statements:
            return None
        needed = Prefetch()
        for claim in claims:
            claim.declare(needed)
        if needed != Prefetch(providers=needed.providers, consumers=needed.consumers):
            return None

        async def write(statements: Statements) -> FeedEntry | None:
            unit = _unit_from(index, needed.providers, self._store.clock())
            try:
                for claim in claims:
                    claim.apply(unit)
            except KilonovaError:
                return None  # it may be a repeat or a move, which only its stored consumer shows
            return await unit.write(statements)

        # If the database refuses one claim's rows, the usual way finds out which.
        with contextlib.suppress(InvalidRequest, sa.exc.DBAPIError):
            if entry := await self._store.feed.commit_after(index.revision, write):
                self._pause = 1
                return IndexDelta(index.revision + 1, usages=entry.usages)
        self._rounds_to_skip, self._pause = self._pause, min(2 * self._pause, _MAX_PAUSE)
        return None


def _unit_from(index: Index, provider_uuids: Iterable[str], now: float) -> UnitOfWork:
    """Return a unit of work with the index's rows of some providers, and of their roots."""
    assert not index.held, "the index must show only what is committed"
    forest, unit = index.forest, UnitOfWork(now)
    unit.providers.assume(forest.providers, provider_uuids)
    unit.providers.assume(forest.providers, [provider.root_uuid for provider in unit.providers])
    unit.usages.assume(forest.usages, [provider.uuid for provider in unit.providers])
    return unit
