"""Filters for a request's resources. Each class has its own, so that a refusal can name it."""

from ...providers import FloatArray, Hosts, Mask
from ...providers.index import masks
from ..request.query import Query
from .base import Filter, Reason


class CapacityFilter(Filter):
    """Hosts that have enough of one resource class free."""

    follows_usage = True

    def __init__(self, name: str, amount: int) -> None:
        self.name, self.amount = name, amount
        self.reason = Reason(f"resource.{name}", f"the host has less than {amount} {name} free")

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return masks.has_free(hosts, self.name, self.amount)

    def gap(self, hosts: Hosts, query: Query) -> FloatArray:
        return 1 - hosts.free(self.name) / self.amount

    def miss(self, host: Hosts, query: Query) -> str:
        free = int(host.free(self.name)[0])
        return f"it has {free} {self.name} free, {self.amount - free} short of {self.amount}"


class UnitSize(Filter):
    """Hosts whose min_unit, max_unit and step_size allow an amount.

    A host that is too small even when empty is left for ``CapacityFilter`` to report.
    """

    def __init__(self, name: str, amount: int) -> None:
        self.name, self.amount = name, amount
        text = f"the host does not give {amount} {name} in one claim"
        self.reason = Reason(f"unit_size.{name}", text)

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        too_small = hosts.capacity(self.name) < self.amount
        return masks.allows_size(hosts, self.name, self.amount) | too_small

    def miss(self, host: Hosts, query: Query) -> str:
        if (inventory := host.nodes()[0].inventories.get(self.name)) is None:
            return self.reason.text
        return (
            f"it gives {self.name} from {inventory.min_unit} to {inventory.max_unit} "
            f"in steps of {inventory.step_size}, not {self.amount}"
        )


class WithinLimit(Filter):
    """Hosts whose usage of one class would stay within the RequestSpec's ``limits``."""

    follows_usage = True

    def __init__(self, name: str, amount: int, limit: int) -> None:
        self.name, self.allowed = name, limit - amount
        text = f"the host would use more than the request's limit of {limit} {name}"
        self.reason = Reason(f"limit.{name}", text)

    def passes(self, hosts: Hosts, query: Query) -> Mask:
        return hosts.used(self.name) <= self.allowed
