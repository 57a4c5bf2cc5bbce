"""Listing the conductors, schedulers and other services that have registered."""

from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from .. import schema
from ..store import Store
from .paging import select


@dataclass(frozen=True, slots=True)
class ListedService:
    """One process of a service, and when it last reported."""

    uuid: str
    kind: str
    host: str
    seen_at: float


async def list_services(store: Store, kinds: Collection[str]) -> list[ListedService]:
    """Return the services of some kinds, in the order of their kinds and then their hosts."""
    services = schema.services.c
    query = (
        sa.select(services.uuid, services.kind, services.host, services.seen_at)
        .where(services.kind.in_(kinds))
        .order_by(services.kind, services.host)
    )
    return [ListedService(*row) for row in await select(store, query)]
