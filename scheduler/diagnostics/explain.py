"""What would become of a request, and why."""

from collections import Counter
from dataclasses import replace

import numpy as np

from ...objects.errors import NoValidHost
from ...objects.messages.diagnostics import Explanation, Miss, Verdict
from ...objects.spec_view import SpecView
from ...providers import Hosts
from ...rpc import Context
from ...store import Store
from ..decisions.trace import NO_FIT, Account
from ..request.query import Query
from ..request.select_request import Order
from ..selector import Chooser
from .sandbox import Bench
from .scopes import Layout, host_name, rows_named


async def explain(bench: Bench, store: Store, spec: SpecView, host: str | None) -> Explanation:
    index, layout, flavor = bench.index, Layout.of(bench), spec.flavor.name
    if spec.availability_zone and spec.availability_zone != bench.default_zone:
        layout.zone(spec.availability_zone)
    rows = rows_named(index, host) if host else []
    try:
        order = Order.read(Context(), spec, None, alternates=0)
        query = order.query
        if order.locate:
            query = order.among(await store.read(order.locate), index, Counter())
        bench.pipeline.devices(query)
    except NoValidHost as refusal:
        account = Account.of_unsupported(len(layout.nodes))
        return account.explanation(flavor, spec.num_instances, refusal.reason)

    chooser, account, reason = bench.chooser(), Account(), None
    verdicts = await _verdicts(bench, chooser, query, rows)
    try:
        await chooser.choose(query, order.count, 0, account)
    except NoValidHost as refusal:
        reason = refusal.reason
        if account.hosts:  # like the funnel, they are about the instance that found no host
            verdicts = await _verdicts(bench, chooser, query, rows)
    return replace(account.explanation(flavor, order.count, reason), verdicts=verdicts)


async def _verdicts(bench: Bench, chooser: Chooser, query: Query, rows: list[int]) -> list[Verdict]:
    if not rows:
        return []
    index = bench.index
    ranking, verdicts = chooser.ranking(query), []
    for row in rows:
        await bench.pace()
        one, score = Hosts(index, np.array([row])), None
        misses = [
            Miss(rule.reason.code, rule.miss(one, query))
            for rule, passing in ranking.verdicts()
            if not passing[row]
        ]
        if not misses and await chooser.fit(index.roots[row], query) is None:
            misses.append(Miss(*NO_FIT))
        if not misses:
            score = sum(each.points for each in ranking.weighing(row).scores())
        verdicts.append(Verdict(host_name(index, row), index.node(row).name, misses, score))
    return verdicts
