"""How much of one resource class a provider has, and in what sizes it can be claimed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

MAX_AMOUNT = 2**31 - 1  # Placement's limit on every figure of an inventory or an allocation
MAX_RATIO = 1e6  # keeps capacity exact in a float

Resources: TypeAlias = Mapping[str, int]
"""Amounts by resource class."""

Allocations: TypeAlias = Mapping[str, Resources]
"""What one consumer holds, by provider UUID."""


@dataclass(frozen=True, slots=True)
class Inventory:
    """Placement's inventory record. A figure out of range raises ``ValueError``."""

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
        return used + amount <= self.capacity and self.allows_size(amount)
