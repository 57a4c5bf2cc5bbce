"""The time filters, timestamps and links shared by lists of servers, migrations and actions."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated

from fastapi import Depends, Query

from ...objects.errors import InvalidRequest
from ...objects.primitives import Json
from ...store.queries.conditions import TimeRange
from ..common.paging import Pager


async def _changed(
    since: Annotated[datetime | None, Query(alias="changes-since")] = None,
    before: Annotated[datetime | None, Query(alias="changes-before")] = None,
) -> TimeRange:
    """Read the range of times to list changes in."""
    start, end = (seconds_of(each) if each else None for each in (since, before))
    if start and end and start > end:
        raise InvalidRequest("changes-since may not be later than changes-before.")
    return TimeRange(start, end)


ChangedWhen = Annotated[TimeRange, Depends(_changed)]


def seconds_of(time: datetime) -> float:
    """Return a time in seconds since the epoch. One without a zone is in UTC."""
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def precise_timestamp(seconds: float) -> str:
    """Format a time as migrations and actions show it, with microseconds and no zone."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f")


def next_links(pager: Pager, markers: Sequence[str]) -> list[Json]:
    """Return the link to the next page, if there may be one, given each item's marker."""
    links: list[Json] = pager.page("", [{"id": marker} for marker in markers]).get("_links", [])
    return links
