"""What would become of a request, and why."""

import contextlib
from collections import Counter
from dataclasses import replace

import numpy as np

from ...objects.errors import NoValidHost, Unavailable
from ...objects.messages.diagnostics import Explanation, FailedFilter, Verdict
from ...objects.spec_view import SpecView
from ...providers import Hosts
from ...rpc import Context
from ..decisions.trace import NO_FIT, DecisionTrace
from ..request.query import Query
from ..request.select_request import SelectRequest
from ..selector import HostSelector
from .lookups import Lookups
from .planning.planner import Planner
from .planning.rebalance import advise
from .sandbox import Sandbox
from .scopes import Scopes, host_name, rows_named


async def explain(
    sandbox: Sandbox, lookups: Lookups, spec: SpecView, host: str | None
) -> Explanation:
    """Say where a spec would be placed or why it would be refused, and how ``host`` fares."""
    index, scopes, flavor = sandbox.index, Scopes.of(sandbox), spec.flavor.name
    if spec.availability_zone and spec.availability_zone != sandbox.default_zone:
        scopes.zone(spec.availability_zone)
    rows = rows_named(index, host) if host else []
    try:
        request = await lookups.with_segments(SelectRequest.read(Context(), spec, None, 0))
        query = request.query
        if request.locate:
            query = request.among(await lookups.store.read(request.locate), index, Counter())
        sandbox.pipeline.devices(query)
    except NoValidHost as refusal:
        trace = DecisionTrace.of_unsupported(len(scopes.nodes))
        return trace.explanation(flavor, spec.num_instances, refusal.reason)

    selector, trace, reason = sandbox.selector(), DecisionTrace(), None
    advice = None
    verdicts = await _verdicts(sandbox, selector, query, rows)
    try:
        await selector.choose(query, request.count, 0, trace)
    except NoValidHost as refusal:
        reason = refusal.reason
        if trace.hosts:  # like the funnel, they are about the instance that found no host
            verdicts = await _verdicts(sandbox, selector, query, rows)
        if not (request.locate or query.segments):  # rebalance takes no group or network
            index.release()
            planner = Planner(sandbox, lookups, allow_cold=False)
            with contextlib.suppress(Unavailable):  # the refusal is worth having without advice
                advice = await advise(planner, query, request.count - len(trace.hosts))
    explanation = trace.explanation(flavor, request.count, reason)
    return replace(explanation, verdicts=verdicts, make_room=advice)


async def _verdicts(
    sandbox: Sandbox, selector: HostSelector, query: Query, rows: list[int]
) -> list[Verdict]:
    """Return the filters that each row fails, or its score if it fails none."""
    if not rows:
        return []
    index = sandbox.index
    ranking, verdicts = selector.ranking(query), []
    for _ in ranking.prepare():
        await sandbox.throttle()
    for row in rows:
        await sandbox.throttle()
        one, score = Hosts(index, np.array([row])), None
        misses = [
            FailedFilter(rule.reason.code, rule.miss(one, query))
            for rule, passing in ranking.verdicts()
            if not passing[row]
        ]
        if not misses and await selector.fit(index.roots[row], query) is None:
            misses.append(FailedFilter(*NO_FIT))
        if not misses:
            score = sum(each.points for each in ranking.weighing(row).scores())
        verdicts.append(Verdict(host_name(index, row), index.node(row).name, misses, score))
    return verdicts
