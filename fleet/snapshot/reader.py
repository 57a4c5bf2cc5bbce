"""Reading from a cloud: a few requests at a time, page by page, and noting what was refused."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeVar
from urllib.parse import parse_qsl

import pydantic

from ...concurrency import task_group
from ...objects.errors import KilonovaError

M = TypeVar("M")
T = TypeVar("T")

Get = Callable[[str, str, str, Mapping[str, str]], Awaitable[object]]
"""Sends a GET, given a service type, a path, a microversion and a query. It returns the reply's
JSON, or raises ``Unread``."""

MAX_ITEMS = 2_000_000
_PAUSES = (0.2, 1.0)
_TRANSIENT_STATUSES = (None, 429, 500, 502, 503, 504)


class Unread(KilonovaError):
    """The cloud did not give what was asked for. ``status`` is None if it did not answer."""

    def __init__(self, cause: str, status: int | None = 200) -> None:
        super().__init__(cause)
        self.status = status


class CloudReader:
    """Reads and validates replies, retries brief failures, and records what was not read."""

    def __init__(self, get: Get, concurrency: int) -> None:
        self._get = get
        self._concurrency = concurrency
        self._adapters: dict[object, pydantic.TypeAdapter[Any]] = {}
        self._gaps: Counter[tuple[str, str, str]] = Counter()

    @property
    def gaps(self) -> list[str]:
        """What could not be read, why, and what follows for the copy."""
        return [
            f"{what}{f' ({count:,} times)' if count > 1 else ''}: {cause}. {consequence}"
            for (what, cause, consequence), count in self._gaps.items()
        ]

    def record_gap(self, what: str, error: Unread, consequence: str) -> None:
        """Record that something could not be read, and what follows for the snapshot."""
        self._gaps[what, str(error).rstrip("."), consequence] += 1

    async def optional(self, what: str, reading: Awaitable[T], consequence: str) -> T | None:
        """Return the result of a read. If it fails, record a gap and return None."""
        try:
            return await reading
        except Unread as error:
            self.record_gap(what, error, consequence)
            return None

    async def one(
        self, shape: type[M], service: str, version: str, path: str, key: str | None, **query: str
    ) -> M:
        """Read a reply, or the part of it under ``key``."""
        body = await self._body(service, version, path, query)
        return self._parse(shape, body.get(key) if key else body)

    async def pages(
        self, shape: type[list[M]], service: str, version: str, path: str, key: str, **query: str
    ) -> list[M]:
        """Read the items under ``key`` from every page of a listing."""
        items: list[M] = []
        markers: set[str] = set()
        while len(items) <= MAX_ITEMS:
            body = await self._body(service, version, path, query)
            items += (page := self._parse(shape, body.get(key)))
            links = self._parse(list[dict[str, str]], body.get(f"{key}_links") or [])
            following = [link.get("href", "") for link in links if link.get("rel") == "next"]
            if not (page and following):
                return items
            # Only the marker is taken: behind a proxy, a link may name some other host.
            marker = dict(parse_qsl(following[0].partition("?")[2])).get("marker")
            if not marker or marker in markers:
                raise Unread("its pages do not advance")
            markers.add(marker)
            query["marker"] = marker
        raise Unread(f"there are more than {MAX_ITEMS:,}")

    async def each(self, items: Iterable[T], read: Callable[[T], Awaitable[None]]) -> None:
        """Call ``read`` on every item, a limited number at a time."""
        waiting = iter(items)

        async def work() -> None:
            for item in waiting:
                await read(item)

        async with task_group() as workers:
            for _ in range(self._concurrency):
                workers.create_task(work())

    async def _body(
        self, service: str, version: str, path: str, query: Mapping[str, str]
    ) -> dict[str, Any]:
        pauses = list(_PAUSES)
        while True:
            try:
                return self._parse(dict[str, Any], await self._get(service, path, version, query))
            except Unread as error:
                if error.status == 406:
                    raise Unread(f"the {service} API lacks microversion {version}", 406) from None
                if error.status not in _TRANSIENT_STATUSES or not (
                    pauses or service == "placement"
                ):
                    raise
                if not pauses:  # the rest would fail too, and a partial file would be written
                    raise KilonovaError(
                        f"Placement fails at {path}, so nothing was written: {error}"
                    ) from None
            await asyncio.sleep(pauses.pop(0))

    def _parse(self, shape: type[M], value: object) -> M:
        if shape not in self._adapters:
            self._adapters[shape] = pydantic.TypeAdapter(shape)
        try:
            parsed: M = self._adapters[shape].validate_python(value)
        except pydantic.ValidationError as error:
            raise Unread(f"the reply has an unknown form ({error.errors()[0]['msg']})") from None
        return parsed
