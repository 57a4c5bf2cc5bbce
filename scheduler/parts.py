"""Claiming a very large request in parts, so that other requests are committed between them.

The parts that were claimed are given back if a later one fails.
"""

import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from ..objects.errors import NoValidHost, Unavailable
from ..store import Store
from ..store.allocations.claims import AlreadyClaimed, Choices, Claimant, GiveBack
from .decisions.trace import DecisionTrace
from .request.select_request import SelectRequest

LOG = logging.getLogger(__name__)

MAX_WHOLE = 1000  # instances, which is also the most that the Compute API asks for
PART = 256  # as many as fill a round

Decide = Callable[[SelectRequest, DecisionTrace, Choices], Awaitable[Choices]]


def goes_in_parts(request: SelectRequest) -> bool:
    """Say whether a request is too large for one commit, or is a part of one that is.

    Our conductor's requests never are. One that takes an operation over asks again under the same
    key, and the earlier call must not give back what the later one has been answered with.
    """
    if (claimant := request.claimant) is None or claimant.epoch is not None:
        return False
    return request.count > MAX_WHOLE or claimant.is_part


async def claim_in_parts(
    store: Store, decide: Decide, request: SelectRequest, trace: DecisionTrace, draft: Choices
) -> Choices:
    """Claim for every instance of a drafted request, or leave nothing claimed and raise.

    ``decide`` queues a request with its trace and draft, and returns what was claimed for it.
    """
    assert request.claimant is not None
    # The draft has only as many alternates as the whole reply has room for.
    fitted = replace(request, alternates=max(map(len, draft)) - 1)
    claimed: Choices = []
    try:
        for start in range(0, request.count, PART):
            part, reasons = _part(fitted, start), DecisionTrace()
            claimed += await decide(part, reasons, draft[start : start + PART])
            trace.hosts[start : start + PART] = reasons.hosts
    except Exception as error:
        await _give_back(store, request.claimant, request.claimant.instance_uuids[: len(claimed)])
        if isinstance(error, NoValidHost):
            trace.funnel, trace.remedies = reasons.funnel, reasons.remedies
            trace.hosts[len(claimed) :] = reasons.hosts
            raise NoValidHost(
                f"The fleet changed while the {request.count:,} instances were being claimed, "
                "and no longer had a host for each, so none was placed."
            ) from None
        if isinstance(error, Unavailable):
            LOG.warning("A request failed. If its last commit was cut, that part may be left.")
        if not isinstance(error, AlreadyClaimed):
            raise
    else:
        return claimed
    # This is a repeat or a move, which can only be judged whole.
    whole = replace(request, claimant=replace(request.claimant, replaces_parts=True))
    return await decide(whole, trace, draft)


def _part(request: SelectRequest, start: int) -> SelectRequest:
    """Return the request for one part. The instances of earlier parts are members of its group."""
    assert request.claimant is not None
    everyone, locate = request.claimant.instance_uuids, request.locate
    uuids = everyone[start : start + PART]
    if locate:
        if (group := locate.group) and group.uuid is None:
            group = replace(group, members=group.members.union(everyone[:start]))
        locate = replace(locate, group=group, own=uuids)
    claimant = replace(request.claimant, instance_uuids=uuids, is_part=True)
    return replace(request, count=len(uuids), claimant=claimant, locate=locate)


async def _give_back(store: Store, claimant: Claimant, uuids: Sequence[str]) -> None:
    """Free some parts. The first goes last, so that a repeat cannot begin in parts meanwhile."""
    for start in reversed(range(0, len(uuids), PART)):
        try:
            await store.write(GiveBack(claimant, uuids[start : start + PART]))
        except Unavailable as error:
            left = ", ".join(uuids[: start + PART])
            LOG.error("A request failed, and its claims for %s may be left. %s", left, error)
            return
