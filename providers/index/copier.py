"""Private copies of an index that keeps changing."""

from .index import Index


class IndexCopier:
    """Makes copies of the live index. Until the fleet itself changes, it copies only usage."""

    def __init__(self) -> None:
        self._source: Index | None = None
        self._twin: Index | None = None

    def __call__(self, live: Index) -> Index:
        twin = self._twin
        if twin is None or live is not self._source or twin.structure != live.structure:
            self._source = live
            self._twin = twin = live.copy()
        return live.copy(twin)
