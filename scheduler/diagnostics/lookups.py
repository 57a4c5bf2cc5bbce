"""Where a diagnostic finds what the index does not hold."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from ...store import Store
from ...store.queries.consumers import FindServers
from ..request.select_request import SelectRequest


@dataclass(frozen=True)
class Lookups:
    """The store, a Nova's servers if there is a Nova, and the segments of routed networks."""

    store: Store
    find_in_nova: FindServers | None
    with_segments: Callable[[SelectRequest], Awaitable[SelectRequest]]
