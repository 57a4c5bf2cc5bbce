"""The state in which a trace of creates and deletes leaves a fleet, under Nova's default weighers.

A trace is a folder with ``hosts.csv.gz`` (a name, and a column for each resource class) and
``events.csv.gz`` (``time``, ``event``, ``server``, and the same columns).
"""

import csv
import gzip
from pathlib import Path

import numpy as np

CLASSES = ("VCPU", "MEMORY_MB")

Size = tuple[int, ...]


def host_shape(trace: Path) -> Size:
    """Return the size of the trace's first host."""
    with gzip.open(trace / "hosts.csv.gz", "rt") as file:
        first = next(csv.DictReader(file))
    return tuple(int(first[name]) for name in CLASSES)


def final_state(trace: Path, hosts: int, shape: Size) -> list[list[Size]]:
    """Return each host's servers. Ties go to the first host, so that every run is the same."""
    free = np.tile(np.array(shape, float)[:, np.newaxis], hosts)
    placed: dict[str, tuple[int, Size]] = {}
    with gzip.open(trace / "events.csv.gz", "rt") as file:
        for event in csv.DictReader(file):
            size = tuple(int(event[name]) for name in CLASSES)
            if event["event"] == "create":
                if len(fits := np.flatnonzero((size <= free.T).all(axis=1))):
                    score = (free[:, fits] / free[:, fits].max(axis=1, keepdims=True)).sum(axis=0)
                    host = int(fits[(score >= score.max() - 1e-13).argmax()])
                    placed[event["server"]] = host, size
                    free[:, host] -= size
            elif found := placed.pop(event["server"], None):
                free[:, found[0]] += found[1]
    state: list[list[Size]] = [[] for _ in range(hosts)]
    for host, size in placed.values():
        state[host].append(size)
    return state
