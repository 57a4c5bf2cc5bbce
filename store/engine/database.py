"""Connections and transactions, with retries while the database is unreachable."""

import asyncio
import contextlib
import enum
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine
from sqlalchemy.pool import ConnectionPoolEntry

from ...objects.errors import InvalidRequest, Unavailable
from ...settings import Settings
from .dialects import SQLITE, STALL_SECONDS, DatabaseAddress
from .failures import exceeds_packet, is_conflict, is_outage
from .sessions import Session
from .sql import Statements

T = TypeVar("T")
Work = Callable[[AsyncConnection], Awaitable[T]]
StatementWork = Callable[[Statements], Awaitable[T]]

LOG = logging.getLogger(__name__)
TIMEOUT_SECONDS = 10  # how long one piece of work waits for the database to come back
_RETRY_SECONDS = 0.5
# After a failover, a connection may fall silent instead of closing. These bound the wait for it.
READ_SECONDS = 30.0
WRITE_SECONDS = 3.0 * STALL_SECONDS
SNAPSHOT_SECONDS = 300.0
_WITHOUT_ADDRESS = "The database cannot be used at the moment. The service's log says why."


class Access(enum.Enum):
    """What a piece of work needs of its transaction."""

    READ = enum.auto()
    SNAPSHOT = enum.auto()
    WRITE = enum.auto()


class Database:
    """A pool of connections that runs work. Work may be retried, so it has to be repeatable."""

    def __init__(self, settings: Settings, address: DatabaseAddress | None = None) -> None:
        self.address = address or DatabaseAddress.from_settings(settings)
        self.hides_address = False
        """Whether ``Unavailable`` leaves the address and the cause to the log."""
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
        sa.event.listen(self._engine.sync_engine, "checkout", _refuse_if_idle_too_long)
        self._turn = asyncio.Lock() if self._dialect is SQLITE else contextlib.nullcontext()
        # The last connection to be used stays out of the pool, whose bookkeeping would take a fifth
        # of a lone call's time.
        self._spare: AsyncConnection | None = None
        self._failing: Sequence[str] | None = None  # the BEGIN of the transaction that failed

    async def read(self, work: Work[T]) -> T:
        """Run statements that need not agree with each other."""
        return await self.run(Access.READ, _once_begun(work))

    async def snapshot(self, work: Work[T]) -> T:
        """Run reads that all see the same moment."""
        return await self.run(Access.SNAPSHOT, _once_begun(work))

    async def write(self, work: Work[T], limit: float | None = WRITE_SECONDS) -> T:
        """Run one transaction, and return once it is durable."""
        return await self.run(Access.WRITE, _once_begun(work), limit)

    async def run(
        self, access: Access, work: StatementWork[T], write_limit: float | None = WRITE_SECONDS
    ) -> T:
        """Run work in as few round trips as it can.

        The transaction begins with the first statements that the work sends, so it must send before
        it uses the connection itself. Those that it leaves unsent go with the COMMIT.
        """
        if access is Access.READ:
            return await self._run_with_retries(work, (), READ_SECONDS)
        if access is Access.SNAPSHOT:
            begin = self._dialect.begin_snapshot
            return await self._run_with_retries(work, begin, SNAPSHOT_SECONDS)
        async with self._turn:
            return await self._run_with_retries(work, self._dialect.begin_writing, write_limit)

    async def reach(self, keep_trying: bool) -> None:
        """Return once the database answers. With ``keep_trying``, wait for that without a limit."""
        timeout = math.inf if keep_trying else 0
        work = _once_begun(lambda connection: connection.exec_driver_sql("SELECT 1"))
        await self._run_with_retries(work, (), READ_SECONDS, timeout)

    async def close(self) -> None:
        if spare := self._take_spare():
            await spare.close()
        await self._engine.dispose()

    async def _run_with_retries(
        self,
        work: StatementWork[T],
        begin: Sequence[str],
        limit: float | None,
        timeout: float = TIMEOUT_SECONDS,
    ) -> T:
        """Run work, giving each try ``limit`` seconds. Retry for ``timeout`` seconds."""
        loop = asyncio.get_running_loop()
        deadline: float | None = None
        while True:
            try:
                async with self._within(limit), self._transaction(begin) as statements:
                    result = await work(statements)
            except _Retry as failure:
                problem = f"Cannot use the database {self.address.shown}: {failure}"
                deadline = deadline or loop.time() + timeout
                is_late = loop.time() >= deadline
                if is_late and not self.hides_address:
                    raise Unavailable(f"{problem}.") from None
                if isinstance(failure, _Conflict) and not is_late:
                    continue  # the other writer has finished, so there is nothing to wait for
                if self._failing is None:
                    LOG.warning("%s. Trying again until it answers.", problem)
                    self._failing = begin
                if is_late:
                    raise Unavailable(_WITHOUT_ADDRESS) from None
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
            await self._drop_connections()
            raise _Outage(TimeoutError(f"no answer in {seconds:g} s")) from None

    @contextlib.asynccontextmanager
    async def _transaction(self, begin: Sequence[str]) -> AsyncIterator[Statements]:
        connection = await self._connect()
        notes = connection.info
        session: Session = notes["session"]
        statements = Statements(connection)
        try:
            if begin:
                statements.add(*begin, *session.after_begin)
            yield statements
            if begin:
                statements.add("COMMIT")
            await statements.send()
        except BaseException as error:
            failed_guard = statements.are_guarded and isinstance(error, sa.exc.IntegrityError)
            if failed_guard or is_conflict(error):
                await _roll_back(connection)
                raise _Conflict(error) from None
            await connection.invalidate()  # which rolls back, even if the server is gone
            if (most := session.max_statement_bytes) and exceeds_packet(error, most):
                raise InvalidRequest(
                    f"This is too large for the database, which takes {most:,} bytes at once."
                ) from None
            if is_outage(error, self._engine.name):
                if getattr(error, "connection_invalidated", False):
                    await self._drop_connections()
                raise _Outage(error) from None
            raise
        finally:
            notes["used_at"] = time.monotonic()
            if self._spare or connection.invalidated or connection.closed:
                await connection.close()
            else:
                self._spare = connection

    async def _connect(self) -> AsyncConnection:
        if spare := self._take_spare():
            if not _is_idle_too_long(spare.info):
                return spare
            await spare.close()
        try:
            return await self._engine.connect()
        except Exception as error:  # each driver has its own errors for a refused login
            raise _Outage(error) from None

    def _take_spare(self) -> AsyncConnection | None:
        spare, self._spare = self._spare, None
        return spare

    async def _drop_connections(self) -> None:
        """Use none of the idle connections again, as they have likely failed in the same way."""
        if spare := self._take_spare():
            await spare.invalidate()
            await spare.close()
        await self._engine.dispose(close=False)

    def _prepare(self, connection: Any, entry: ConnectionPoolEntry) -> None:
        dialect, cursor = self._dialect, connection.cursor()
        session = dialect.start_session(cursor, connection.driver_connection, dialect.stall_seconds)
        for statement in dialect.on_connect:
            cursor.execute(statement)
        cursor.close()
        connection.commit()
        entry.info.update(session=session, used_at=time.monotonic())


def cause_of(error: BaseException) -> str:
    """Return the driver's own words, in one line and without the statement."""
    cause = getattr(error, "orig", None) or error
    return str(cause).strip().partition("\n")[0].rstrip(".") or type(cause).__name__


def _once_begun(work: Work[T]) -> StatementWork[T]:
    async def begin_and_work(statements: Statements) -> T:
        await statements.send()
        return await work(statements.connection)

    return begin_and_work


def _refuse_if_idle_too_long(_connection: object, entry: ConnectionPoolEntry, _: object) -> None:
    if _is_idle_too_long(entry.info):
        raise sa.exc.DisconnectionError  # the pool then makes a new one


def _is_idle_too_long(notes: dict[Any, Any]) -> bool:
    return bool(time.monotonic() - notes["used_at"] > notes["session"].max_idle_seconds)


async def _roll_back(connection: AsyncConnection) -> None:
    """End the transaction, and keep the connection if it still works."""
    is_usable = False
    try:
        with contextlib.suppress(sa.exc.SQLAlchemyError, OSError):
            await connection.exec_driver_sql("ROLLBACK")
            is_usable = True
    finally:
        if not is_usable:
            await connection.invalidate()


class _Retry(Exception):
    """A try failed through no fault of the work."""

    def __init__(self, error: BaseException) -> None:
        super().__init__(cause_of(error))


class _Outage(_Retry):
    """The server or the network has failed."""


class _Conflict(_Retry):
    """Another writer won, and this transaction was rolled back."""
