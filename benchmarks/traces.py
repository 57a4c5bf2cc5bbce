"""A trace's hosts, and the state in which its events leave a fleet under Nova's default weighers.

A trace is a folder with ``hosts.csv.gz`` (a name, and a column for each resource class) and
``events.csv.gz``, which is in the format of ``kilonova simulate``.
"""

import argparse
import csv
import gzip
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from kilonova.fleet import Fleet, read_fleet
from kilonova.scheduler.replay.trace import read_trace

CLASSES = ("VCPU", "MEMORY_MB")
EVENTS, HOSTS = "events.csv.gz", "hosts.csv.gz"

Size = tuple[int, ...]


def add_trace_argument(parser: argparse.ArgumentParser) -> None:
    def folder(text: str) -> Path:
        for name in (HOSTS, EVENTS):
            if not Path(text, name).is_file():
                raise argparse.ArgumentTypeError(f"{text} has no {name}")
        return Path(text)

    parser.add_argument("trace", type=folder, help=f"a folder with {HOSTS} and {EVENTS}")


def host_sizes(trace: Path) -> list[dict[str, int]]:
    """Return what each of the trace's hosts has, by resource class."""
    with gzip.open(trace / HOSTS, "rt") as file:
        rows = list(csv.DictReader(file))
    return [{name: int(n) for name, n in row.items() if name != "name" and int(n)} for row in rows]


def host_entry(number: int, size: dict[str, int]) -> dict[str, Any]:
    """Return a fleet file's host of this size, with nothing reserved and no overcommit."""
    exact = {name: {"total": n, "reserved": 0, "allocation_ratio": 1} for name, n in size.items()}
    return {"name": f"host{number:05}", "inventories": exact}


def fleet_from(**keys: object) -> Fleet:
    """Return the fleet that a file with these top-level keys would describe."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "fleet.json")).write_text(json.dumps(keys))
        return read_fleet(path)


def final_state(trace: Path, hosts: int, shape: Size) -> list[list[Size]]:
    """Return each host's servers. Ties go to the first host, so that every run is the same."""
    free = np.tile(np.array(shape, float)[:, np.newaxis], hosts)
    placed: dict[str, tuple[int, Size]] = {}
    for event in read_trace(trace / EVENTS).events:
        size = tuple(dict(event.size).get(name, 0) for name in CLASSES)
        if event.is_create:
            if len(fits := np.flatnonzero((size <= free.T).all(axis=1))):
                score = (free[:, fits] / free[:, fits].max(axis=1, keepdims=True)).sum(axis=0)
                host = int(fits[(score >= score.max() - 1e-13).argmax()])
                placed[event.server] = host, size
                free[:, host] -= size
        elif found := placed.pop(event.server, None):
            free[:, found[0]] += found[1]
    state: list[list[Size]] = [[] for _ in range(hosts)]
    for host, size in placed.values():
        state[host].append(size)
    return state
