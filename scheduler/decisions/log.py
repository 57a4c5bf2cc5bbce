"""The log of decisions that ``explain`` reads. They are written after the reply, many to a row."""

import asyncio
import contextlib
import logging
import math
import uuid
from collections import deque
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

import orjson

from ...objects.errors import Unavailable
from ...objects.messages.diagnostics import Decision, ServerName
from ...rpc.diagnostics import read_result
from ...rpc.periodic import every
from ...store import Store
from ...store.queries import decisions
from ...store.queries.decisions import DecisionPage
from .trace import DecisionTrace

LOG = logging.getLogger(__name__)

KEPT_BYTES = 64 * 2**20
WRITE_SECONDS = 0.5
_MAX_UNWRITTEN = 10_000  # while the database is down; beyond this, the oldest are dropped
_SERVERS_IN_A_PAGE = 128
_PAGES_AT_ONCE = 16


@dataclass
class DecisionEntry:
    """One decision, as it is stored in JSON. The field names are part of the stored format."""

    at: float
    request_id: str | None
    servers: Sequence[str]
    flavor: str | None
    count: int
    refusal: str | None
    account: DecisionTrace


class DecisionLog:
    """Buffers one scheduler's decisions, stores them in pages, and reads every scheduler's."""

    def __init__(self, store: Store, scheduler: str, kept_bytes: int = KEPT_BYTES) -> None:
        self._store, self._scheduler, self._kept_bytes = store, scheduler, kept_bytes
        self._entries: deque[DecisionEntry] = deque(maxlen=_MAX_UNWRITTEN)
        self._pages: list[DecisionPage] = []  # made, but not known to be stored
        self._until_trim = 0  # bytes
        self._turn = asyncio.Lock()
        self.clock = store.clock

    def add(self, entry: DecisionEntry) -> None:
        self._entries.append(entry)

    @contextlib.asynccontextmanager
    async def writing(self) -> AsyncIterator[None]:
        """Store new decisions periodically during the context, and once more at its end."""
        try:
            async with every(WRITE_SECONDS, "Writing the journal of decisions", self.write):
                yield
        finally:
            try:
                await self.write()
            except Unavailable as error:
                LOG.warning("The latest decisions are not on record. %s", error)

    async def write(self) -> None:
        """Store all that was added before this call."""
        async with self._turn:
            await self._store_pages()
            while self._entries:
                self._pages.append(self._next_page())
            await self._store_pages()

    async def read(
        self,
        server_uuid: str | None,
        limit: int,
        before: float | None = None,
        refused: bool = False,
    ) -> list[Decision]:
        """Return the latest decisions of every scheduler, or those about one server.

        ``before`` keeps only those older than a time, and ``refused`` only the refusals.
        """
        asked = server_uuid, limit, math.inf if before is None else before, refused
        await self.write()
        found = await self._find(*asked)
        if server_uuid and not found:  # another scheduler may be about to write it
            await asyncio.sleep(2 * WRITE_SECONDS)
            found = await self._find(*asked)
        uuids = {server for _, entry in found for server in entry.servers}
        names = await decisions.server_names(self._store, uuids)
        return [
            Decision(
                entry.at,
                entry.request_id,
                scheduler,
                [ServerName(server, names.get(server)) for server in entry.servers],
                entry.account.explanation(entry.flavor, entry.count, entry.refusal),
            )
            for scheduler, entry in found
        ]

    async def _find(
        self, server_uuid: str | None, limit: int, before: float, refused: bool
    ) -> list[tuple[str, DecisionEntry]]:
        """Return the latest entries, each with the name of its scheduler.

        Several schedulers' pages overlap in time, so reading goes on until a page is too old.
        """
        found: list[tuple[str, DecisionEntry]] = []
        seen: set[str] = set()
        while pages := await decisions.latest(
            self._store, server_uuid, len(seen), _PAGES_AT_ONCE, refused
        ):
            if not (fresh := [page for page in pages if page.uuid not in seen]):
                break
            for page in fresh:
                if len(found) == limit and page.latest_at < found[-1][1].at:
                    return found
                seen.add(page.uuid)
                plain = reversed(orjson.loads(page.entries))
                wanted = [
                    e
                    for e in plain
                    if e["at"] < before
                    and (e["refusal"] or not refused)
                    and (server_uuid is None or server_uuid in e["servers"])
                ]
                found += [
                    (page.scheduler, read_result(DecisionEntry, each)) for each in wanted[:limit]
                ]
                found = sorted(found, key=lambda each: -each[1].at)[:limit]
                await asyncio.sleep(0)
            if len(pages) < _PAGES_AT_ONCE:
                break
        return found

    def _next_page(self) -> DecisionPage:
        entries: list[DecisionEntry] = []
        servers: list[str] = []
        while self._entries and max(len(servers), len(entries)) < _SERVERS_IN_A_PAGE:
            entries.append(self._entries.popleft())
            servers += entries[-1].servers
        about, text = orjson.dumps(servers), orjson.dumps(entries)
        size = len(about) + len(text)
        key, scheduler = str(uuid.uuid4()), self._scheduler[:255]
        return DecisionPage(key, entries[-1].at, size, scheduler, about.decode(), text.decode())

    async def _store_pages(self) -> None:
        if not self._pages:
            return
        try:
            await decisions.write(self._store, self._pages)
        except Exception as error:
            if not isinstance(error, Unavailable):  # it would be refused for ever
                self._pages.clear()
            raise
        self._until_trim -= sum(page.size for page in self._pages)
        self._pages.clear()
        if self._until_trim < 0:
            await decisions.trim(self._store, self._kept_bytes)
            self._until_trim = self._kept_bytes // 16
