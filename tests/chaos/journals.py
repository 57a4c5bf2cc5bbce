"""What the fake agents' journals say about which guests ran where, and when."""

import math
from collections import defaultdict


def read(path):
    """Return the entries: a time, a guest, and "running", "stopped" or "gone"."""
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [(float(at), uuid, state) for at, uuid, state in map(str.split, lines)]


def guests(entries, *states):
    latest = {uuid: state for _, uuid, state in entries}
    return {uuid for uuid, state in latest.items() if state in states}


def ran_twice(entries_by_host, power_cuts):
    """Name each server that two hosts ran at once, however briefly. One with no power ran none."""
    runs = defaultdict(list)
    for host, entries in entries_by_host.items():
        for uuid, span in _spans(entries):
            runs[uuid] += [(*part, host) for part in _outside(span, power_cuts.get(host, ()))]
    return [
        f"{first} and {second} both ran {uuid}, from {start:.3f}."
        for uuid, spans in runs.items()
        for began, ended, first in spans
        for start, _, second in spans
        if first != second and began <= start < ended
    ]


def _spans(entries):
    since = {}
    for at, uuid, state in entries:
        if state == "running":
            since.setdefault(uuid, at)
        elif uuid in since:
            yield uuid, (since.pop(uuid), at)
    yield from ((uuid, (at, math.inf)) for uuid, at in since.items())


def _outside(span, gaps):
    start, end = span
    for off, on in gaps:
        if start < min(off, end):
            yield start, min(off, end)
        start = max(start, on)
    if start < end:
        yield start, end
