"""How the scheduler's settings apply to a query's NUMA guest."""

from ...providers.numa.topology import PendingNumaClaim
from ...providers.request.model import ResourceRequest
from ...settings import Settings
from ..filters.numa import NUMATopologyFilter, guest_of
from ..plugins import is_enabled
from .pci import requests_of
from .query import Query


def pending_claim_of(query: Query, settings: Settings) -> PendingNumaClaim | None:
    """Return what a pick takes of its node's cells and device pools."""
    if not (query.guest or requests_of(query, settings)):
        return None
    return PendingNumaClaim(
        guest_of(query, settings),
        must_fit=fits_cells(query, settings),
        request_ids=tuple(r.request_id for r in query.pci_requests if r.request_id and r.count),
    )


def fits_cells(query: Query, settings: Settings) -> bool:
    """Say whether the query has NUMA cells, and a host is chosen only if it can hold them."""
    return bool(query.guest) and not query.skip_filters and is_enabled(settings, NUMATopologyFilter)


def fallback_of(query: Query, settings: Settings) -> ResourceRequest | None:
    """Return what a pinned guest claims on a node that has no PCPU for it."""
    return None if settings.workarounds.disable_fallback_pcpu_query else query.fallback
