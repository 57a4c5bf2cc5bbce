"""Replays a trace under Nova's weighers and under FragmentationWeigher, and compares them.

The trace is a folder with hosts.csv.gz (a name, and a column for each resource class) and
events.csv.gz. The fleet is the first rows of hosts.csv.gz, repeated if there are too few.
"""

import argparse
import asyncio
import csv
import gzip
import itertools
import json
import tempfile
import time
from pathlib import Path

from kilonova.fleet import Fleet, read_fleet
from kilonova.runtime.fleet_index import index_of
from kilonova.scheduler.replay.run import replay
from kilonova.scheduler.replay.trace import read_trace
from kilonova.settings import Settings

POLICIES: dict[str, dict[str, object]] = {
    "Nova's default, which spreads": {},
    "Negative multipliers, which stack": {"ram_weight_multiplier": -1, "cpu_weight_multiplier": -1},
    "`FragmentationWeigher`": {"weight_classes": ["FragmentationWeigher"]},
}


def fleet_of(trace: Path, count: int) -> Fleet:
    """Return hosts of the trace's sizes, with nothing reserved and no overcommit."""
    with gzip.open(trace / "hosts.csv.gz", "rt") as file:
        rows = list(csv.DictReader(file))
    hosts = [
        {
            "name": f"host{number}",
            "inventories": {
                name: {"total": int(total), "reserved": 0, "allocation_ratio": 1}
                for name, total in row.items()
                if name != "name" and int(total)
            },
        }
        for number, row in zip(range(count), itertools.cycle(rows))
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "fleet.json")
        path.write_text(json.dumps({"hosts": hosts}))
        return read_fleet(path)


async def compare(folder: Path, hosts: int) -> None:
    """Print a row of Markdown for each policy."""
    trace = read_trace(folder / "events.csv.gz")
    index = await index_of(fleet_of(folder, hosts))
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
    parser.add_argument("trace", type=Path, help="a folder with hosts.csv.gz and events.csv.gz")
    parser.add_argument("--hosts", type=int, required=True, help="the size of the fleet")
    args = parser.parse_args()
    if not (args.trace / "hosts.csv.gz").is_file():
        parser.error(f"{args.trace} has no hosts.csv.gz")
    asyncio.run(compare(args.trace, args.hosts))


if __name__ == "__main__":
    main()
