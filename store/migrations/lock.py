"""The lock that keeps two migrations of a MariaDB or MySQL database from running at once.

It is a row, which its holder keeps changing to show that it lives. A row lock would end with the
first change to the schema, which commits. ``GET_LOCK`` holds on one node of a cluster only, and
Percona's cluster refuses it.
"""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator

import sqlalchemy as sa

from ...objects.errors import Unavailable
from ..engine.database import Database

TABLE = sa.Table(
    "kilonova_migration_lock",
    sa.MetaData(),
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("holder", sa.String(36), nullable=False),
    sa.Column("beats", sa.BigInteger, nullable=False),
    mysql_engine="InnoDB",
)
_POLL_SECONDS = 0.2
# Counted in polls, not by a clock: on Galera a long change of schema holds up the beats, but it
# holds up the polls with them.
_POLLS_UNTIL_ABANDONED = 150


@contextlib.asynccontextmanager
async def migration_lock(database: Database) -> AsyncIterator[None]:
    """Wait for the lock, and hold it inside. It is taken from a holder that is silent for 30 s."""
    holder = str(uuid.uuid4())
    ours = TABLE.c.holder == holder
    await _execute(database, sa.schema.CreateTable(TABLE, if_not_exists=True))
    await _acquire(database, holder)
    finished = asyncio.Event()

    async def beat() -> None:
        while not finished.is_set():
            with contextlib.suppress(Unavailable):
                await _execute(database, TABLE.update().where(ours).values(beats=TABLE.c.beats + 1))
            await asyncio.sleep(_POLL_SECONDS)

    beating = asyncio.create_task(beat())
    try:
        yield
    finally:
        finished.set()
        await beating
        await _execute(database, TABLE.delete().where(ours))


async def _acquire(database: Database, holder: str) -> None:
    take = TABLE.insert().prefix_with("IGNORE").values(id=1, holder=holder, beats=0)
    last, unchanged = None, 0
    while True:
        await _execute(database, take)
        row = (await database.read(lambda c: c.execute(TABLE.select()))).first()
        if row and row.holder == holder:
            return
        last, unchanged = row, unchanged + 1 if row == last else 0
        if row and unchanged >= _POLLS_UNTIL_ABANDONED:
            abandoned = (TABLE.c.holder == row.holder) & (TABLE.c.beats == row.beats)
            await _execute(database, TABLE.delete().where(abandoned))
        await asyncio.sleep(_POLL_SECONDS)


async def _execute(database: Database, statement: sa.Executable) -> None:
    await database.write(lambda connection: connection.execute(statement), limit=None)
