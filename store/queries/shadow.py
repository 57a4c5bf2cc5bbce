"""What a shadow stores, which is the outcome of each call, and the report on those."""

import math
import uuid
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import pydantic
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from ...objects.messages.shadow import (
    CallOutcome,
    DecisionTimes,
    JudgedCall,
    ShadowFinding,
    ShadowReport,
)
from ..columns import to_json
from ..engine.sql import upsert
from ..schema import shadow_calls
from ..store import Store

KEPT_CALLS = 1_000_000
MAX_LISTED = 1000  # of each kind of finding
ENOUGH_AGREED = 100
MOST_UNJUDGED = 0.05

_row = shadow_calls.c


async def record(store: Store, judged: Sequence[JudgedCall]) -> None:
    """Store outcomes."""
    rows = [
        {
            "uuid": str(uuid.uuid4()),
            "at": call.at,
            "outcome": call.outcome.value,
            "calls": call.calls,
            "seconds": call.seconds,
            "finding": call.finding and to_json(call.finding),
        }
        for call in judged
    ]
    await store.database.write(lambda connection: upsert(connection, shadow_calls, rows))


async def trim(store: Store) -> None:
    """Delete the oldest outcomes, beyond ``KEPT_CALLS``."""

    async def transaction(connection: AsyncConnection) -> None:
        beyond = sa.select(_row.at).order_by(_row.at.desc()).offset(KEPT_CALLS).limit(1)
        if (cut := await connection.scalar(beyond)) is not None:
            await connection.execute(shadow_calls.delete().where(_row.at <= cut))

    await store.database.write(transaction)


async def report(store: Store, since: float = 0.0) -> ShadowReport:
    """Return the report on the calls that arrived at or after a time."""
    recent, parse = _row.at >= since, pydantic.TypeAdapter(ShadowFinding).validate_json

    async def read(connection: AsyncConnection) -> ShadowReport:
        async def findings(outcome: CallOutcome) -> list[ShadowFinding]:
            query = sa.select(_row.finding).where(recent, _row.outcome == outcome.value)
            latest = query.order_by(_row.at.desc()).limit(MAX_LISTED)
            return [parse(text) for text in await connection.scalars(latest)]

        async def milliseconds(share: float) -> float:
            ordered = sa.select(_row.seconds).where(recent, _row.seconds.is_not(None))
            one = ordered.order_by(_row.seconds).offset(math.ceil(share * timed) - 1).limit(1)
            return round(1000 * float((await connection.execute(one)).scalar_one()), 2)

        sums = sa.select(_row.outcome, sa.func.sum(_row.calls)).where(recent).group_by(_row.outcome)
        counts = Counter({outcome: int(n) for outcome, n in await connection.execute(sums)})
        span = sa.select(sa.func.min(_row.at), sa.func.max(_row.at), sa.func.count(_row.seconds))
        first_at, last_at, timed = (await connection.execute(span.where(recent))).one()
        times = [await milliseconds(share) for share in (0.5, 0.99, 1) if timed]
        verdict, advice = _verdict(counts)
        return ShadowReport(
            first_at,
            last_at,
            requests=counts.total(),
            **{outcome.value: counts[outcome] for outcome in CallOutcome},
            decision_ms=DecisionTimes(*times) if times else None,
            verdict=verdict,
            advice=advice,
            disagreements=await findings(CallOutcome.DISAGREED),
            refusals_with_room=await findings(CallOutcome.REFUSED_BY_STOCK),
            unsupported_requests=await findings(CallOutcome.UNSUPPORTED),
            undecided_requests=await findings(CallOutcome.UNDECIDED),
        )

    return await store.database.snapshot(read)


def _verdict(counts: Counter[str]) -> tuple[Literal["switch", "wait", "do_not_switch"], str]:
    total, agreed = counts.total(), counts[CallOutcome.AGREED]
    unjudged = counts[CallOutcome.UNDECIDED] + counts[CallOutcome.DROPPED]
    if different := total - agreed - unjudged:
        return "do_not_switch", (
            f"Do not switch yet: kilonova would have answered {different:,} of {total:,} "
            "differently. Mend the cause of each, or decide that you want the difference."
        )
    if not total:
        return "wait", "Too early to say: no request has been judged."
    if unjudged > MOST_UNJUDGED * total:
        return "wait", f"Too early to say: {unjudged:,} of {total:,} could not be judged."
    if agreed < ENOUGH_AGREED:
        return "wait", f"No difference so far, but wait for at least {ENOUGH_AGREED} requests."
    return "switch", f"You can switch: kilonova agreed on all {agreed:,} that could be judged."
