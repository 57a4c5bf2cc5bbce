"""The time filters and timestamps shared by lists of servers, migrations and actions."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import Depends, Query
from oslo_utils import timeutils
from pydantic import BeforeValidator

from ...objects.errors import InvalidRequest
from ...store.queries.conditions import TimeRange

_ROUNDING = 6e-7  # a time that is shown in microseconds may be off by half of one


def _seconds(text: str) -> float:
    try:
        return timeutils.parse_isotime(text).timestamp()
    except (ValueError, OverflowError):
        raise ValueError("must be a time in ISO 8601, such as 2025-01-31T12:00:00Z") from None


Time = Annotated[float, BeforeValidator(_seconds, json_schema_input_type=datetime)]
"""A time in ISO 8601, read as seconds since the epoch. One without a zone is in UTC."""


async def _changed(
    since: Annotated[Time | None, Query(alias="changes-since")] = None,
    before: Annotated[Time | None, Query(alias="changes-before")] = None,
) -> TimeRange:
    """Read the range of times to list changes in."""
    if since is not None and before is not None and since > before:
        raise InvalidRequest("changes-since may not be later than changes-before.")
    return TimeRange(since, before)


ChangedWhen = Annotated[TimeRange, Depends(_changed)]


def as_shown(times: TimeRange) -> TimeRange:
    """Widen a range to include every time whose ``precise_timestamp`` is in it."""
    return TimeRange(
        times.since and times.since - _ROUNDING, times.before and times.before + _ROUNDING
    )


def precise_timestamp(seconds: float) -> str:
    """Format a time as migrations and actions show it, with microseconds and no zone."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f")
