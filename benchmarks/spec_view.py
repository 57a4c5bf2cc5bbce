"""Compares ``objects/spec_view.py`` with the oslo.versionedobjects calls that it replaces."""

import argparse
import time
import timeit
from collections.abc import Callable
from statistics import median

from kilonova.objects import RequestSpec, SchedulerLimits, Selection, read_spec, selection_primitive
from kilonova.objects.primitives import Json, fields_of
from oslo_versionedobjects.base import VersionedObject

from .samples import request_spec, selection_fields

ROUNDS, CALLS = 7, 500


def compare(title: str, ours: Callable[[], object], library: Callable[[], object]) -> None:
    """Print the median CPU time of each function. They take turns."""
    rounds = [(_microseconds(ours), _microseconds(library)) for _ in range(ROUNDS)]
    fast, slow = (median(times) for times in zip(*rounds, strict=True))
    print(f"| {title} | {fast:,.1f} | {slow:,.1f} | {slow / fast:.1f} |")


def _microseconds(work: Callable[[], object]) -> float:
    return timeit.timeit(work, timer=time.process_time, number=CALLS) / CALLS * 1e6


def _contents(selection: Json) -> Json:
    fields = fields_of(selection)
    return fields | {"limits": fields_of(fields["limits"])}


def main() -> None:
    argparse.ArgumentParser(prog="python -m benchmarks.spec_view", description=__doc__).parse_args()
    spec, fields = request_spec(), selection_fields()

    def build_selection() -> Json:
        limits = SchedulerLimits(vcpu=None, memory_mb=None, disk_gb=None, numa_topology=None)
        # The base class is named because kilonova's objects override this method.
        primitive: Json = VersionedObject.obj_to_primitive(Selection(**fields, limits=limits))
        return primitive

    if read_spec(spec).flavor.memory_mb != RequestSpec.obj_from_primitive(spec).flavor.memory_mb:
        raise SystemExit("No figures: the two readers disagree.")
    if _contents(selection_primitive(**fields)) != _contents(build_selection()):
        raise SystemExit("No figures: the two writers disagree.")

    print("| CPU, µs | `spec_view` | oslo.versionedobjects | Ratio |\n|---|--:|--:|--:|")
    compare(
        "Reading a RequestSpec",
        lambda: read_spec(spec),
        lambda: RequestSpec.obj_from_primitive(spec),
    )
    compare("Writing a Selection", lambda: selection_primitive(**fields), build_selection)


if __name__ == "__main__":
    main()
