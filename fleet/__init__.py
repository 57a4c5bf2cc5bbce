"""Fleet files: the hosts, aggregates, flavors and servers of a simulated cloud."""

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
