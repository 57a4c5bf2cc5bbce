"""Replays a trace under Nova's weighers and under FragmentationWeigher, and compares them.

The fleet is the trace's first hosts, repeated if there are too few.
"""

import argparse
import asyncio
import itertools
import time
from pathlib import Path

from kilonova.runtime.fleet_index import index_of
from kilonova.scheduler.replay.run import replay
from kilonova.scheduler.replay.trace import read_trace
from kilonova.settings import Settings

from . import traces

POLICIES: dict[str, dict[str, object]] = {
    "Nova's default, which spreads": {},
    "Negative multipliers, which stack": {"ram_weight_multiplier": -1, "cpu_weight_multiplier": -1},
    "`FragmentationWeigher`": {"weight_classes": ["FragmentationWeigher"]},
}


async def compare(folder: Path, hosts: int) -> None:
    """Print a row of Markdown for each policy."""
    trace = read_trace(folder / traces.EVENTS)
    sizes = itertools.cycle(traces.host_sizes(folder))
    entries = list(map(traces.host_entry, range(hosts), sizes))
    index = await index_of(traces.fleet_from(hosts=entries))
    print("| Policy | Refused | Events a CPU second | Against the default |\n|---|--:|--:|--:|")
    rates: list[float] = []
    for name, options in POLICIES.items():
        settings, began = (
            Settings.model_validate({"filter_scheduler": options}),
            time.process_time(),
        )
        result = await replay(index.copy(), settings, trace)
        rates.append(len(trace.events) / (time.process_time() - began))
        print(f"| {name} | {result.refused} | {rates[-1]:,.0f} | {rates[-1] / rates[0]:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.packing", description=__doc__)
    traces.add_trace_argument(parser)
    parser.add_argument("--hosts", type=int, required=True, help="the size of the fleet")
    args = parser.parse_args()
    asyncio.run(compare(args.trace, args.hosts))


if __name__ == "__main__":
    main()
