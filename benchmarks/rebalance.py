"""What `rebalance` achieves on the state that a trace leaves, beside a bound, and its CPU time."""

import argparse
import asyncio
import gc
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from kilonova.fleet import Fleet
from kilonova.objects import Flavor, RequestSpec
from kilonova.objects.messages.plans import Goal, RebalanceOptions, RebalancePlan
from kilonova.objects.messages.servers import MoveKind
from kilonova.rpc import Context
from kilonova.rpc.diagnostics import DiagnosticsAPI
from kilonova.runtime.cloud import run_cloud
from kilonova.runtime.garbage import collect_rarely
from kilonova.settings import Settings
from kilonova.store.engine.unit_of_work import Prefetch, UnitOfWork

from . import bounds, traces
from .traces import CLASSES, Size

WANTED = (16, 112 * 1024)  # the flavor to make room for
ROW = "{:13}{:>8}{:>8}{:>16}{:>8}{:>8}{:>15}".format


class DeclareMoves:
    """Says that the hosts can move servers, as their agents would. None runs, to save its CPU."""

    def __init__(self, names: list[str]) -> None:
        self._names = names

    def declare(self, prefetch: Prefetch) -> None:
        prefetch.host_names.update(self._names)

    def apply(self, unit: UnitOfWork) -> None:
        for name in self._names:
            host = unit.hosts.first("name", name)
            assert host is not None
            hypervisor = replace(host.hypervisor, moves=frozenset(MoveKind))
            unit.hosts.put(replace(host, hypervisor=hypervisor))


def fleet_of(state: list[list[Size]], shape: Size) -> Fleet:
    def amounts(size: Size) -> dict[str, int]:
        return dict(zip(CLASSES, size, strict=True))

    names = {size: "x".join(map(str, size)) for servers in state for size in servers}
    hosts = [
        traces.host_entry(number, amounts(shape))
        | {"instances": [{"flavor": names[s], "count": n} for s, n in Counter(servers).items()]}
        for number, servers in enumerate(state)
    ]
    return traces.fleet_from(flavors={names[size]: amounts(size) for size in names}, hosts=hosts)


def bounds_of(state: list[list[Size]], shape: Size, moves: int) -> dict[Goal, object]:
    return {
        "consolidate": bounds.most_hosts(state, shape, moves),
        "spread": f"{bounds.least_load(state, shape):.0%}",
        "make-room": bounds.most_slots(state, shape, WANTED, moves),
    }


def result(plan: RebalancePlan) -> str:
    if plan.goal == "spread":
        return f"{plan.before.fullest:.0%} to {plan.after.fullest:.0%}"
    if plan.goal == "consolidate":
        return f"{len(plan.emptied)} hosts"
    return f"{(plan.after.slots or 0) - (plan.before.slots or 0)} slots"


async def longest_step(task: asyncio.Task[object]) -> float:
    """Return the most CPU time for which the event loop ran nothing else, until a task is done."""
    longest = 0.0
    while not task.done():
        before = time.thread_time()
        await asyncio.sleep(0.005)
        longest = max(longest, time.thread_time() - before)
    return longest


async def measure(state: list[list[Size]], shape: Size, budgets: list[int], folder: Path) -> None:
    fleet = fleet_of(state, shape)
    settings = Settings.model_validate(
        {"default": {"state_path": folder, "service_down_time": 86_400}}
    )
    flavor = Flavor(name="wanted", vcpus=WANTED[0], memory_mb=WANTED[1], root_gb=0, extra_specs={})
    spec = RequestSpec.for_build(
        instance_uuid="00000000-0000-4000-8000-000000000000",
        flavor=flavor,
        project_id="project",
        user_id="user",
    )
    async with run_cloud(settings, fleet, only=["scheduler"]) as cloud:
        await cloud.store.write(DeclareMoves([host.name for host in fleet.hosts]))
        scheduler = DiagnosticsAPI(cloud.transport, settings)
        await scheduler.fleet(Context())  # the first call copies all of the index
        collect_rarely()  # as a service does, once it is ready
        gc.freeze()
        print(ROW("Goal", "Budget", "Moves", "Result", "Bound", "CPU, s", "Longest step"))
        for budget in budgets:
            for goal, bound in bounds_of(state, shape, budget).items():
                options, before = RebalanceOptions(goal, max_moves=budget), time.process_time()
                planning = asyncio.create_task(
                    scheduler.rebalance(Context(), options, spec if goal == "make-room" else None)
                )
                step, plan = f"{await longest_step(planning) * 1000:.0f} ms", planning.result()
                cpu = f"{time.process_time() - before:.2f}"
                print(
                    ROW(goal, budget, len(plan.moves), result(plan), bound, cpu, step), flush=True
                )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rebalance", description=__doc__)
    traces.add_trace_argument(parser)
    parser.add_argument("--hosts", type=int, default=257, help="to replay on (%(default)s)")
    parser.add_argument("--shape", type=int, nargs=2, metavar=CLASSES, help="(the trace's)")
    parser.add_argument("--repeat-to", type=int, metavar="N", help="repeat the state on N hosts")
    parser.add_argument("--moves", type=int, nargs="+", default=[100, 300], help="(%(default)s)")
    args = parser.parse_args()
    shape = tuple(args.shape or (traces.host_sizes(args.trace)[0][name] for name in CLASSES))
    state = traces.final_state(args.trace, args.hosts, shape)
    state = [state[number % args.hosts] for number in range(args.repeat_to or args.hosts)]
    print(f"{len(state):,} hosts of {shape}, with {sum(map(len, state)):,} servers.", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(state, shape, args.moves, Path(folder)))


if __name__ == "__main__":
    main()
