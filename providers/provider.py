"""The records of a resource provider: its inventories, the provider itself, and its usage."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Self, TypeAlias

from .numa.topology import PendingNumaClaim

MAX_AMOUNT = 2**31 - 1  # Placement's limit on every number in an inventory or an allocation
MAX_RATIO = 1e6  # keeps capacity exact in a float
SHARING_TRAIT = "MISC_SHARES_VIA_AGGREGATE"

Resources: TypeAlias = Mapping[str, int]
"""Amounts by resource class."""

Allocations: TypeAlias = Mapping[str, Resources]
"""What one consumer holds, by provider UUID."""


@dataclass(frozen=True, slots=True)
class Inventory:
    """How much of one resource class a provider has. A value out of range raises ValueError."""

    total: int
    reserved: int = 0
    allocation_ratio: float = 1.0
    min_unit: int = 1
    max_unit: int = MAX_AMOUNT
    step_size: int = 1

    def __post_init__(self) -> None:
        for name in ("total", "min_unit", "max_unit", "step_size"):
            value = getattr(self, name)
            if type(value) is not int or not 1 <= value <= MAX_AMOUNT:
                raise ValueError(f"{name} must be a whole number from 1 to {MAX_AMOUNT}: {value!r}")
        if type(self.reserved) is not int or not 0 <= self.reserved <= self.total:
            raise ValueError(
                f"reserved must be a whole number from 0 to the total, {self.total}: "
                f"{self.reserved!r}"
            )
        if not 0 <= self.allocation_ratio <= MAX_RATIO:
            raise ValueError(
                f"allocation_ratio must be from 0 to {MAX_RATIO:.0f}: {self.allocation_ratio!r}"
            )

    @property
    def capacity(self) -> int:
        """The most that all claims together may hold."""
        return int((self.total - self.reserved) * self.allocation_ratio)

    def allows_size(self, amount: int) -> bool:
        """Say whether one claim may be of this size, however much is free."""
        return self.min_unit <= amount <= self.max_unit and amount % self.step_size == 0

    def fits(self, amount: int, used: int) -> bool:
        """Say whether ``amount`` can be claimed when ``used`` is claimed already."""
        return used + amount <= self.capacity and self.allows_size(amount)


@dataclass(frozen=True, slots=True)
class Provider:
    """One member of a provider tree. ``generation`` counts the changes to this record."""

    uuid: str
    name: str
    root_uuid: str
    parent_uuid: str | None = None
    host_uuid: str | None = None  # the host whose agent reports it; a sharing provider has none
    generation: int = 0
    inventories: Mapping[str, Inventory] = field(default_factory=dict)
    traits: frozenset[str] = frozenset()
    aggregates: frozenset[str] = frozenset()

    @property
    def is_pool(self) -> bool:
        """Whether this is a sharing provider, such as a storage pool.

        It lends its inventory to every tree that shares an aggregate with it.
        """
        return SHARING_TRAIT in self.traits


@dataclass(frozen=True)
class ProviderData:
    """A driver's own copy of a provider. Changing it does not change the tree."""

    uuid: str
    name: str
    generation: int
    parent_uuid: str | None
    inventories: dict[str, Inventory]
    traits: set[str]
    aggregates: set[str]

    @classmethod
    def of(cls, provider: Provider) -> Self:
        return cls(
            provider.uuid,
            provider.name,
            provider.generation,
            provider.parent_uuid,
            dict(provider.inventories),
            set(provider.traits),
            set(provider.aggregates),
        )

    @cached_property
    def inventory(self) -> dict[str, dict[str, Any]]:
        """The inventories as Nova's plain dicts, which a driver may edit and hand back."""
        return {name: asdict(inventory) for name, inventory in self.inventories.items()}


@dataclass(frozen=True, slots=True)
class Usage:
    """The sum of the claims on one provider.

    It is kept apart from the provider, so that a claim never makes an agent's report stale.
    """

    provider_uuid: str
    used: Resources = field(default_factory=dict)
    consumers: int = 0  # kept on a root: how many consumers hold anything in its tree
    generation: int = 0  # counts the changes to claims
    io_ops: int = 0  # kept on a root: builds and moves that are under way there
    failed_builds: int = 0  # kept on a root: builds that failed since the last that did not
    instances: int | None = None  # on a root that Nova reports: the servers that Nova counts there
    arrivals: tuple[PendingNumaClaim, ...] | None = None  # kept on a root: pending NUMA claims

    def plus(self, resources: Resources, sign: int = 1, consumers: int = 0) -> "Usage":
        """Return the next generation, with resources added, or subtracted if ``sign`` is -1."""
        used = dict(self.used)
        for name, amount in resources.items():
            if total := used.get(name, 0) + sign * amount:
                used[name] = total
            else:
                used.pop(name, None)
        return Usage(
            self.provider_uuid,
            used,
            self.consumers + consumers,
            self.generation + 1,
            self.io_ops,
            self.failed_builds,
            self.instances,
            self.arrivals,
        )
