"""Purging, now and then, what is older than ``[conductor] retention_time``."""

import contextlib
import logging

from ..rpc.periodic import every
from ..store import Store
from ..store.purge import Purge

LOG = logging.getLogger(__name__)
_LEAST_INTERVAL, _MOST_INTERVAL = 1.0, 600.0


def purging(store: Store, retention: float | None) -> contextlib.AbstractAsyncContextManager[None]:
    """Return a context in which old history is purged, unless there is no retention time."""
    if retention is None:
        return contextlib.nullcontext()

    async def purge() -> None:
        done = Purge(store, store.clock() - retention)
        await done.run()
        LOG.debug("Purged these numbers of rows: %s", dict(done.deleted))

    interval = min(max(_LEAST_INTERVAL, retention / 4), _MOST_INTERVAL)
    return every(interval, "Purging old history", purge)
