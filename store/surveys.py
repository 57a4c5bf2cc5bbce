"""Changes that rest on a search, such as "no host is in this aggregate", and not on named rows."""

from typing import TypeVar

from sqlalchemy.ext.asyncio import AsyncConnection

from .engine.database import Work
from .engine.unit_of_work import Change, Prefetch, UnitOfWork
from .store import Store

T = TypeVar("T")


async def write_surveyed(store: Store, survey: Work[Change[T]]) -> T:
    """Commit the change that ``survey`` returns. No other writer comes between the two.

    It has a transaction to itself, which suits an operator's rare commands and nothing else.
    """

    async def transaction(connection: AsyncConnection) -> T:
        revision = await store.feed.lock(connection)
        change = await survey(connection)
        prefetch, unit = Prefetch(), UnitOfWork(store.clock())
        change.declare(prefetch)
        await unit.fetch(connection, prefetch)
        outcome = change.apply(unit)
        await store.write_books(connection, unit, revision)
        return outcome

    return await store.database.write(transaction)
