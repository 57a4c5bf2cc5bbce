"""Connections and transactions, with retries while the database is unreachable."""

import asyncio
import contextlib
import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from ...objects.errors import Unavailable
from ...settings import Settings
from .dialects import SQLITE, STALL_SECONDS, DatabaseAddress

T = TypeVar("T")
Work = Callable[[AsyncConnection], Awaitable[T]]

LOG = logging.getLogger(__name__)
TIMEOUT_SECONDS = 10  # how long one piece of work waits for the database to come back
_RETRY_SECONDS = 0.5
# After a failover, a connection may fall silent instead of closing. These bound the wait for it.
READ_SECONDS = 30.0
WRITE_SECONDS = 3.0 * STALL_SECONDS
SNAPSHOT_SECONDS = 300.0


class Database:
    """A pool of connections that runs work. Work may be retried, so it has to be repeatable."""

    def __init__(self, settings: Settings, address: DatabaseAddress | None = None) -> None:
        self.address = address or DatabaseAddress.from_settings(settings)
        self._dialect = self.address.dialect
        own = settings.kilonova_database  # if this is set, [database] is tuned for Nova
        # Transactions are begun by hand. That gives SQLite its BEGIN IMMEDIATE, and makes a lone
        # read one round trip in place of three.
        self._engine = create_async_engine(
            self.address.url,
            connect_args=self.address.connect_args,
            isolation_level="AUTOCOMMIT",
            skip_autocommit_rollback=True,
            pool_size=(own if own.connection else settings.database).max_pool_size,
            hide_parameters=True,
        )
        sa.event.listen(self._engine.sync_engine, "connect", self._prepare)
        self._turn = asyncio.Lock() if self._dialect is SQLITE else contextlib.nullcontext()
        self._failing: Sequence[str] | None = None  # the BEGIN of the transaction that failed

    async def read(self, work: Work[T]) -> T:
        """Run statements that need not agree with each other."""
        return await self._run_with_retries(work, (), READ_SECONDS)

    async def snapshot(self, work: Work[T]) -> T:
        """Run reads that all see the same moment."""
        return await self._run_with_retries(work, self._dialect.begin_snapshot, SNAPSHOT_SECONDS)

    async def write(self, work: Work[T], limit: float | None = WRITE_SECONDS) -> T:
        """Run one transaction, and return once it is durable."""
        async with self._turn:
            return await self._run_with_retries(work, self._dialect.begin_writing, limit)

    async def reach(self, keep_trying: bool) -> None:
        """Return once the database answers. With ``keep_trying``, wait for that without a limit."""
        timeout = math.inf if keep_trying else 0
        await self._run_with_retries(
            lambda c: c.exec_driver_sql("SELECT 1"), (), READ_SECONDS, timeout
        )

    async def close(self) -> None:
        await self._engine.dispose()

    async def _run_with_retries(
        self,
        work: Work[T],
        begin: Sequence[str],
        limit: float | None,
        timeout: float = TIMEOUT_SECONDS,
    ) -> T:
        """Run work, giving each try ``limit`` seconds. Retry for ``timeout`` seconds."""
        loop = asyncio.get_running_loop()
        deadline: float | None = None
        while True:
            try:
                async with self._within(limit), self._transaction(begin) as connection:
                    result = await work(connection)
            except _Outage as outage:
                problem = f"Cannot use the database {self.address.shown}: {outage}"
                deadline = deadline or loop.time() + timeout
                if loop.time() >= deadline:
                    raise Unavailable(f"{problem}.") from None
                if self._failing is None:
                    LOG.warning("%s. Trying again until it answers.", problem)
                    self._failing = begin
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                if self._failing == begin:  # on a full disk, reads work and writes do not
                    LOG.info("The database %s answers again.", self.address.shown)
                    self._failing = None
                return result

    @contextlib.asynccontextmanager
    async def _within(self, seconds: float | None) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(None if self._dialect is SQLITE else seconds):
                yield
        except TimeoutError:
            await self._engine.dispose(close=False)  # the other connections went the same way
            raise _Outage(TimeoutError(f"no answer in {seconds:g} s")) from None

    @contextlib.asynccontextmanager
    async def _transaction(self, begin: Sequence[str]) -> AsyncIterator[AsyncConnection]:
        try:
            connection = await self._engine.connect()
        except Exception as error:  # each driver has its own errors for a refused login
            raise _Outage(error) from None
        try:
            for statement in begin:
                await connection.exec_driver_sql(statement)
            yield connection
            if begin:
                await connection.exec_driver_sql("COMMIT")
        except BaseException as error:
            await connection.invalidate()  # which rolls back, even if the server is gone
            if _is_outage(error):
                raise _Outage(error) from None
            raise
        finally:
            await connection.close()

    def _prepare(self, connection: Any, _record: object) -> None:
        cursor = connection.cursor()
        for statement in self._dialect.on_connect:
            cursor.execute(statement)
        cursor.close()
        connection.commit()


def cause_of(error: BaseException) -> str:
    """Return the driver's own words, in one line and without the statement."""
    cause = getattr(error, "orig", None) or error
    return str(cause).strip().partition("\n")[0].rstrip(".") or type(cause).__name__


class _Outage(Exception):
    def __init__(self, error: BaseException) -> None:
        super().__init__(cause_of(error))


def _is_outage(error: BaseException) -> bool:
    """Tell a fault of the server or the network from a fault of the statement."""
    if not isinstance(error, sa.exc.DBAPIError):
        return isinstance(error, OSError)
    # SQL states: connection, rollback, resources (a full disk), a lock, an operator.
    state = getattr(error.orig, "sqlstate", None) or ""
    return (
        error.connection_invalidated
        or isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError)
        or state.startswith(("08", "25", "40", "53", "55", "57"))
    )
