"""What a shadow sees of a stock scheduler, and its report. The report's fields are JSON keys."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from ..errors import InvalidRequest
from ..primitives import Json
from .diagnostics import FailedFilter


class CallOutcome(enum.StrEnum):
    """How kilonova's decision on a call compares with stock's."""

    AGREED = "agreed"
    DISAGREED = "disagreed"  # stock's host fails a rule of ours
    REFUSED_BY_STOCK = "refused_by_stock"  # although a host had room
    UNSUPPORTED = "unsupported"
    UNDECIDED = "undecided"
    DROPPED = "dropped"


@dataclass(frozen=True, slots=True)
class ObservedCall:
    """A call of ``select_destinations``, without its token."""

    at: float
    request_id: str
    instance_uuids: tuple[str, ...]
    spec: Json | None


@dataclass(frozen=True)
class ShadowFinding:
    """A call on which kilonova and stock did not plainly agree."""

    at: float
    request_id: str
    servers: Sequence[str]
    flavor: str | None
    reason: str
    stock_host: str | None = None  # the one that fails a rule
    our_host: str | None = None
    rules: Sequence[FailedFilter] = ()


@dataclass(frozen=True, slots=True)
class JudgedCall:
    """The outcome of one call, or of several that were dropped."""

    at: float
    outcome: CallOutcome
    seconds: float | None = None  # that our decision took
    finding: ShadowFinding | None = None
    calls: int = 1


@dataclass(frozen=True)
class DecisionTimes:
    """How long kilonova took to choose hosts, in milliseconds."""

    median: float
    p99: float
    longest: float


@dataclass(frozen=True)
class ShadowReport:
    """The calls that a shadow has judged. The six counts after ``requests`` add up to it."""

    first_at: float | None
    last_at: float | None
    requests: int
    agreed: int
    disagreed: int
    refused_by_stock: int
    unsupported: int
    undecided: int
    dropped: int
    decision_ms: DecisionTimes | None
    verdict: Literal["switch", "wait", "do_not_switch"]
    advice: str
    # The latest of each kind, the latest first.
    disagreements: Sequence[ShadowFinding]
    refusals_with_room: Sequence[ShadowFinding]
    unsupported_requests: Sequence[ShadowFinding]
    undecided_requests: Sequence[ShadowFinding]


_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def read_since(text: str, now: float) -> float:
    """Return the moment of an ISO 8601 time, in UTC unless it says otherwise, or of an age."""
    number, unit = text[:-1], text[-1:]
    if unit in _UNITS and number.isdecimal() and len(number) < 10:
        return now - int(number) * _UNITS[unit]
    try:
        moment = datetime.fromisoformat(text)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except ValueError:
        raise InvalidRequest(
            f"{text[:40]!r} is not a time such as 2026-03-01T12:00, nor an age such as 6h or 7d."
        ) from None
