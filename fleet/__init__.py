"""Fleet files: the hosts, aggregates, flavors and servers of a simulated cloud.

Start with ``model``, which has what a fleet is. ``parsing`` reads one from a file, ``enrolment``
writes one into the store, and ``snapshot`` makes a file from a running cloud.
"""

from .model import (
    Fleet,
    FleetAggregate,
    FleetConsumer,
    FleetError,
    FleetFaults,
    FleetFlavor,
    FleetGroup,
    FleetHost,
    FleetHypervisor,
    FleetInstance,
)
from .parsing.reading import read_fleet, uniform_fleet

__all__ = [
    "Fleet",
    "FleetAggregate",
    "FleetConsumer",
    "FleetError",
    "FleetFaults",
    "FleetFlavor",
    "FleetGroup",
    "FleetHost",
    "FleetHypervisor",
    "FleetInstance",
    "read_fleet",
    "uniform_fleet",
]
