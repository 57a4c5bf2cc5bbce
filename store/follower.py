"""An index for a process that only reads it, brought up to date on demand."""

import asyncio

from ..providers.index.index import Index
from .feed import Feed


class Follower:
    """Those who ask while the feed is being read share the next reading of it."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._index = Index()
        self._turn = asyncio.Lock()
        self._begun = self._finished = 0  # readings, by number

    async def current(self) -> Index:
        """Return an index that shows all that was committed before this call."""
        needed = self._begun + 1
        async with self._turn:
            if self._finished < needed:
                self._begun += 1
                await self._catch_up()
                self._finished = self._begun
            return self._index

    async def _catch_up(self) -> None:
        delta = await self._feed.news(self._index.revision)
        index = Index() if delta.whole else self._index
        try:
            index.apply(delta)
        except Exception:
            self._index = Index()  # it may be half updated
            raise
        self._index = index
