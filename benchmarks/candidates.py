"""Measures GET /allocation_candidates beside stock Placement, on a private MariaDB."""

import json
import statistics
import sys
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import httpx
from kilonova.testing import MariaDB

from . import fleet, placements, tables
from .fleet import Json
from .placements import Placement, StockPlacement
from .replies import WrongRun
from .stock.environment import StockEnvironment
from .tables import Table

LIMIT = 1000
WIDE_HOSTS, CHILDREN, DEVICE = 2, 8, "CUSTOM_DEVICE"
MAX_CALLS, SECONDS_PER_CASE, TIMEOUT = 200, 10, 120
TUNING: Mapping[str, Mapping[str, object]] = {
    "placement": {
        "max_allocation_candidates": LIMIT,
        "allocation_candidates_generation_strategy": "breadth-first",
    },
    "workarounds": {"optimize_for_wide_provider_trees": True},
}


@dataclass(frozen=True)
class Case:
    """One query, with what a right answer to it holds."""

    name: str
    query: str
    candidates: int
    trees: int
    claims: bool = False  # claim a candidate after each call, as a scheduler would


@dataclass(frozen=True)
class Timing:
    """How long one contender took to answer one case."""

    case: str
    contender: str
    calls: int  # 0 if the first was not answered in time, and the figures are that wait
    first_ms: float
    median_ms: float


def flat_case(hosts: int) -> Case:
    resources = ",".join(f"{name}:{amount}" for name, amount in fleet.SMALLEST.items())
    count = min(hosts, LIMIT)
    return Case(f"{hosts:,} hosts", f"resources={resources}", count, count, claims=True)


def wide_case(groups: int) -> Case:
    query = "".join(f"resources{n + 1}={DEVICE}:1&" for n in range(groups)) + "group_policy=none"
    expected = (LIMIT, WIDE_HOSTS) if groups <= CHILDREN else (0, 0)
    return Case(f"{groups} groups on {CHILDREN} children", query, *expected)


class PlacementClient:
    """Sends the queries of a case to a Placement API, and checks each answer."""

    def __init__(self, placement: Placement) -> None:
        self._name = placement.name
        headers = {"X-Auth-Token": placement.token, "OpenStack-API-Version": "placement 1.39"}
        self._http = httpx.Client(
            base_url=placement.url, headers=headers, timeout=TIMEOUT, trust_env=False
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._http.close()

    def add_wide_trees(self) -> None:
        def provider(name: str, parent: str | None) -> str:
            body = {"name": name, "parent_provider_uuid": parent}
            return str(self._send("POST", "/resource_providers", body).json()["uuid"])

        self._send("PUT", f"/resource_classes/{DEVICE}")
        stock = {"resource_provider_generation": 0, "inventories": {DEVICE: {"total": 1}}}
        for host in range(WIDE_HOSTS):
            root = provider(f"wide{host}", None)
            for number in range(CHILDREN):
                child = provider(f"wide{host}-{number}", root)
                self._send("PUT", f"/resource_providers/{child}/inventories", stock)

    def measure(self, case: Case) -> Timing:
        """Time one call after another, up to the last byte. Each answer is then checked."""
        print(f"{self._name}: {case.name}", file=sys.stderr, flush=True)
        times: list[float] = []
        while len(times) < MAX_CALLS and (len(times) < 3 or sum(times) < SECONDS_PER_CASE * 1000):
            began = time.perf_counter()
            try:
                reply = self._send("GET", f"/allocation_candidates?{case.query}&limit={LIMIT}")
            except httpx.ReadTimeout:
                return Timing(case.name, self._name, 0, TIMEOUT * 1000, TIMEOUT * 1000)
            times.append((time.perf_counter() - began) * 1000)
            found = self._checked(case, reply.json())
            if case.claims:
                self._claim(found[len(times) % len(found)])
        return Timing(case.name, self._name, len(times), times[0], statistics.median(times[1:]))

    def _checked(self, case: Case, answer: Json) -> list[Json]:
        found: list[Json] = answer["allocation_requests"]
        distinct = {json.dumps(one["mappings"], sort_keys=True) for one in found}
        summaries = answer["provider_summaries"]
        roots = {summaries[u]["root_provider_uuid"] for one in found for u in one["allocations"]}
        if (len(distinct), len(roots)) != (case.candidates, case.trees):
            raise WrongRun(
                f"{self._name} gave {len(distinct)} candidates on {len(roots)} trees for "
                f"{case.name}, not {case.candidates} on {case.trees}."
            )
        return found

    def _claim(self, candidate: Json) -> None:
        owner = {"project_id": "project", "user_id": "user", "consumer_type": "INSTANCE"}
        body = candidate | owner | {"consumer_generation": None}
        self._send("PUT", f"/allocations/{uuid.uuid4()}", body)

    def _send(self, method: str, path: str, body: object = None) -> httpx.Response:
        reply = self._http.request(method, path, json=body)
        if not reply.is_success:
            raise WrongRun(f"{self._name} answered {method} {path} with: {reply.text[:500]}")
        return reply


def measure(hosts: int, environment: StockEnvironment, folder: Path) -> Iterator[Timing]:
    fleet_file = folder / "fleet.json"
    fleet_file.write_text(json.dumps(fleet.generate(hosts)))
    cases = [flat_case(hosts), wide_case(CHILDREN), wide_case(CHILDREN + 1)]
    with MariaDB("--innodb-buffer-pool-size=2G") as database:
        stock = StockPlacement(environment, database, fleet_file)
        with stock.serving("stock", {}) as api, PlacementClient(api) as client:
            stock.load()
            client.add_wide_trees()
            yield client.measure(cases[0])  # untuned, the wide cases would use up the memory
        with stock.serving("stock-tuned", TUNING) as api, PlacementClient(api) as client:
            yield from map(client.measure, cases)
        with placements.kilonova(database, fleet_file) as api, PlacementClient(api) as client:
            client.add_wide_trees()
            yield from map(client.measure, cases)


def summary(timings: Sequence[Timing]) -> Table:
    ours = {one.case: one.median_ms for one in timings if one.contender == "kilonova"}
    return Table(
        "Times are in ms. With no calls, they are how long the first was waited for.",
        [
            {
                "Case": one.case,
                "Server": one.contender,
                "Calls": one.calls,
                "First": one.first_ms,
                "Median": one.median_ms,
                "Ratio": one.median_ms / ours[one.case],
            }
            for one in sorted(timings, key=lambda one: list(ours).index(one.case))
        ],
    )


def main() -> None:
    parser = placements.parser("candidates", __doc__)
    args = parser.parse_args()
    with placements.prepared(parser, args) as (stock, folder):
        timings = list(measure(args.hosts, stock, folder))
    tables.publish({"speed": summary(timings)}, timings, args.json)


if __name__ == "__main__":
    main()
