"""Changes that rest on a search, such as "no host is in this aggregate", and not on named rows."""

from typing import TypeVar

from sqlalchemy.ext.asyncio import AsyncConnection

from .engine.database import Work
from .engine.unit_of_work import Books, Change, Needs
from .store import Store

T = TypeVar("T")


async def write_surveyed(store: Store, survey: Work[Change[T]]) -> T:
    """Commit the change that ``survey`` returns. No other writer comes between the two.

    It has a transaction to itself, which suits an operator's rare commands and nothing else.
    """

    async def transaction(connection: AsyncConnection) -> T:
        revision = await store.feed.lock(connection)
        change = await survey(connection)
        needs, books = Needs(), Books(store.clock())
        change.declare(needs)
        await books.fetch(connection, needs)
        outcome = change.apply(books)
        await store.write_books(connection, books, revision)
        return outcome

    return await store.database.write(transaction)
