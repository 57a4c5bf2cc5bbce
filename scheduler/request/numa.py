"""How the scheduler's settings apply to a query's NUMA guest."""

from ...providers.numa.topology import PendingNumaClaim
from ...providers.request.model import ResourceRequest
from ...settings import Settings
from ..filters.numa import NUMATopologyFilter, guest_of
from ..plugins import is_enabled
from .query import Query


def pending_claim_of(query: Query, settings: Settings) -> PendingNumaClaim | None:
    """Return what a pick takes of its node's cells."""
    if query.guest is None:
        return None
    must_fit = not query.skip_filters and is_enabled(settings, NUMATopologyFilter)
    return PendingNumaClaim(guest_of(query, settings), must_fit)


def fallback_of(query: Query, settings: Settings) -> ResourceRequest | None:
    """Return what a pinned guest claims on a node that has no PCPU for it."""
    return None if settings.workarounds.disable_fallback_pcpu_query else query.fallback
