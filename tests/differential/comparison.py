"""Give one case to both schedulers, and hold ours to stock's answer."""

import json
import uuid
from collections import Counter
from dataclasses import replace

import numpy as np
from kilonova.bridge.nova_db.images import known_properties
from kilonova.bridge.nova_db.nodes import compute_nodes
from kilonova.bridge.nova_db.tables import InstanceRow, ServiceRow
from kilonova.bridge.state import NovaState
from kilonova.objects import read_spec
from kilonova.objects.errors import InvalidRequest, NoValidHost
from kilonova.providers import Hosts
from kilonova.providers.index.delta import IndexDelta
from kilonova.providers.index.host_counts import HostCounts
from kilonova.providers.index.index import Index
from kilonova.providers.numa.topology import NodeTopology
from kilonova.rpc import Context
from kilonova.scheduler.pipeline import Pipeline
from kilonova.scheduler.request.select_request import SelectRequest
from kilonova.scheduler.selector import HostSelector
from kilonova.settings import Settings
from kilonova.store.allocations.claims import Locations

CLOSE = 1e-6


class Ours:
    def __init__(self, case, primitive):
        self.index = Index()
        usages = list(case.usages.values())
        self.index.apply(IndexDelta(1, True, case.providers, case.hosts, case.aggregates, usages))
        self.index.apply(_mirrored(case))
        self.index.set_silent(frozenset(case.silent))
        metrics = {k: v for k, v in case.options.get("metrics", {}).items() if k != "required"}
        self.pipeline = Pipeline(Settings(**case.options | {"metrics": metrics}))
        self.chooser = HostSelector(self.index, self.pipeline, np.random.default_rng(case.seed))
        order = SelectRequest.read(Context(), read_spec(json.loads(json.dumps(primitive))), None, 0)
        self.order, self.query = order, order.query
        if locate := order.locate:
            members = (
                Counter(case.servers[m].uuid for m in locate.group.members)
                if locate.group
                else Counter()
            )
            places = {
                s: {case.servers[s].uuid} if s in case.servers else set()
                for s in (*locate.own, *locate.others)
            }
            self.query = order.among(Locations(HostCounts(members), places), self.index, Counter())

    async def choices(self, query):
        """Return the pick, then every other acceptable host of its cell, best first."""
        try:
            [choices] = await self.chooser.choose(query, 1, len(self.index.roots))
        except NoValidHost:
            return []
        return list(choices)

    async def acceptable(self):
        """Alternates share the pick's cell, so ask again without them until nothing is left."""
        found = []
        while True:
            near = self.query.neighbours
            names = tuple(self.index.host_of(each.root_uuid).name for each in found)
            query = replace(
                self.query,
                ignore_hosts=self.query.ignore_hosts + names,
                neighbours=near and replace(near, members=near.members.copy()),
            )
            mark = self.index.held
            more = await self.choices(query)
            self.index.release(mark)
            if not more:
                return found
            found += more

    def verdicts(self):
        """Return the nodes that pass every mask, and the reasons that alone removed some node."""
        hosts, rules = Hosts(self.index), self.pipeline.filters(self.query)
        failed = np.array([~rule.passes(hosts, self.query) for rule in rules])
        failed &= self.index.is_node[hosts.rows]
        failures = failed.sum(axis=0)
        alone = {
            rule.reason
            for rule, mask in zip(rules, failed, strict=True)
            if (mask & (failures == 1)).any()
        }
        passing = (failures == 0) & self.index.is_node[hosts.rows]
        return {self.index.roots[row] for row in np.flatnonzero(passing)}, alone


def _mirrored(case):
    """Return what the bridge makes of the rows that Nova would have for the case's nodes."""
    state, read = NovaState(), compute_nodes(Settings()).record
    nodes = [node for node in case.providers.values() if node.host_uuid and not node.parent_uuid]
    for node in nodes:
        name, stock, columns = (
            case.hosts[node.host_uuid].name,
            node.inventories,
            case.columns(node.uuid),
        )
        row = read(
            *(node.uuid, name, "", 0, None, "{}", columns["stats"]),
            *(case.topologies.get(node.uuid), case.pci_stats.get(node.uuid)),
            *(stock["VCPU"].allocation_ratio, stock["MEMORY_MB"].allocation_ratio),
            *(columns["host_ip"], columns["metrics"]),
        )
        state.replace_row("cell", None, ServiceRow.read(name, 0, None, 0))
        state.replace_row("cell", None, row)
    for server, properties in case.images.items():
        row = InstanceRow.read(server, case.servers[server].name, "active", None)
        image = known_properties(tuple((name, str(value)) for name, value in properties.items()))
        state.replace_row("cell", None, replace(row, image=image))
    return IndexDelta(
        2,
        topologies={
            n.uuid: NodeTopology(n.uuid, t) for n in nodes if (t := state.topology(n.uuid))
        },
        details={node.uuid: state.details(node.uuid) for node in nodes},
    )


async def compare(nova, case):
    """Assert that both agree, and return the names of what made a difference in the case."""
    nova.load(case)
    primitive = nova.spec(case.request.as_nova).obj_to_primitive()
    verdict = nova.judge(nova.spec())
    try:
        ours = Ours(case, primitive)
    except InvalidRequest:
        assert not verdict.weights, "only kilonova finds the request invalid"
        return {"invalid"} if verdict.is_invalid else set()
    assert not verdict.is_invalid, "only Nova finds the request invalid"

    seen, pick = await compare_pick(case, ours, verdict)
    if pick and case.has_sibling and _is_claimed_as_nova_counts(case, ours):
        nova.consume(pick, str(uuid.UUID(int=case.seed, version=4)))
        more, _ = await compare_pick(case, ours, nova.judge(nova.spec()))
        seen |= more | {"second of a batch"}
    return seen


async def compare_pick(case, ours, verdict):
    passing, reasons = ours.verdicts()
    acceptable = await ours.acceptable()
    assert sorted(each.root_uuid for each in acceptable) == sorted(verdict.weights)
    for each in acceptable:
        assert _without_devices(each.allocations) in verdict.offers[each.root_uuid]
    seen = {*verdict.filtered_by, *(reason.code for reason in reasons)}
    seen |= {reason.text.split()[-1] for reason in reasons if reason.code.startswith("trait.")}
    if not (choices := await ours.choices(ours.query)):
        return seen | {"refused"}, None
    if passing != set(verdict.weights):  # the scale differs then, which is a listed difference
        return seen | {"providers.no_fit"}, choices[0]

    best_first = sorted(verdict.weights.values(), reverse=True)
    subset = best_first[: case.options["filter_scheduler"]["host_subset_size"]]
    picked, *spares = (verdict.weights[each.root_uuid] for each in choices)
    assert picked >= subset[-1] - CLOSE, "the pick is not among Nova's best"
    assert np.all(np.diff(spares) <= CLOSE), "the alternates are not in Nova's order"
    seen |= {"host_subset_size"} if picked < subset[0] - CLOSE else set()
    seen |= {"a choice"} if best_first[0] > best_first[-1] + CLOSE else set()
    return seen | verdict.weighed_by, choices[0]


def _without_devices(allocations):
    return {
        provider: {name: n for name, n in resources.items() if not name.startswith("CUSTOM_POOL")}
        for provider, resources in allocations.items()
    }


def _is_claimed_as_nova_counts(case, ours):
    """Between a batch's picks Nova counts the flavor's own figures, whatever it has claimed."""
    flavor, totals = case.request.flavor, ours.query.resources.totals()
    counted = flavor["vcpus"], flavor["root_gb"] + flavor["ephemeral_gb"]
    return (totals["VCPU"], totals.get("DISK_GB", 0)) == counted
