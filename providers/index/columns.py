"""The index's two kinds of column: numbers, and values that many rows have in common."""

import copy
from collections.abc import Callable, Hashable, Mapping
from itertools import repeat
from typing import Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Mask: TypeAlias = NDArray[np.bool_]
FloatArray: TypeAlias = NDArray[np.float64]
Rows: TypeAlias = slice | NDArray[np.intp]

T = TypeVar("T", bound=Hashable)
Scalar = TypeVar("Scalar", bound=np.generic)


def grown(column: NDArray[Scalar], length: int) -> NDArray[Scalar]:
    """Return a copy with zeros added up to ``length``."""
    longer = np.zeros(length, column.dtype)
    longer[: len(column)] = column
    return longer


class DictionaryColumn(Generic[T]):
    """A column that keeps each distinct value once, so that a test runs once for each."""

    def __init__(self, blank: T, length: int) -> None:
        self._codes = np.zeros(length, np.intp)
        self._values: dict[T, int] = {blank: 0}

    def __setitem__(self, row: int, value: T) -> None:
        self._codes[row] = self._values.setdefault(value, len(self._values))

    def values(self, rows: Rows) -> list[T]:
        """Return each row's value."""
        values = list(self._values)
        return [values[code] for code in self._codes[rows].tolist()]

    def grow(self, length: int) -> None:
        self._codes = grown(self._codes, length)

    def copy(self) -> "DictionaryColumn[T]":
        other = copy.copy(self)
        other._codes, other._values = self._codes.copy(), self._values.copy()
        return other

    def groups(self, rows: Mask) -> list[tuple[T, NDArray[np.intp]]]:
        """Return each value that some of these rows have, with those rows."""
        values, chosen = list(self._values), np.flatnonzero(rows)
        chosen = chosen[self._codes[chosen].argsort(kind="stable")]
        codes, starts = np.unique(self._codes[chosen], return_index=True)
        parts = np.split(chosen, starts)[1:]
        return [(values[code], part) for code, part in zip(codes, parts, strict=True)]

    def distinct(self, rows: Mask) -> list[T]:
        """Return the values that some of these rows have."""
        values = list(self._values)
        return [values[code] for code in np.unique(self._codes[: len(rows)][rows])]

    def where(self, test: Callable[[T], bool], rows: Rows) -> Mask:
        """Return a test's result for each row."""
        return np.fromiter(map(test, self._values), np.bool_)[self._codes[rows]]

    def numbers(self, number_of: Callable[[T], float], rows: Rows) -> FloatArray:
        """Return the number that a function gives for each row's value."""
        return np.fromiter(map(number_of, self._values), np.float64)[self._codes[rows]]

    def by_code(self, numbers: Mapping[T, int], others: FloatArray | None = None) -> FloatArray:
        """Return the number listed under each distinct value, or else that in ``others``, or 0."""
        # One more entry takes the numbers of values that no row has had.
        by_code = np.zeros(len(self._values) + 1) if others is None else others.copy()
        codes = np.fromiter(map(self._values.get, numbers, repeat(-1)), np.intp, len(numbers))
        by_code[codes] = np.fromiter(numbers.values(), np.float64, len(numbers))
        return by_code

    def outgrew(self, by_code: FloatArray) -> bool:
        """Say whether there are new values since ``by_code`` gave this array."""
        return len(by_code) <= len(self._values)

    def spread(self, by_code: FloatArray, rows: Rows) -> FloatArray:
        """Return each row's number, from an array that ``by_code`` gave."""
        return by_code[self._codes[rows]]


class InventoryColumns:
    """The inventory and usage of one resource class, summed over the providers of each tree."""

    NUMERIC = ("total", "reserved", "oversold", "capacity", "used", "free", "idle", "idle_oversold")

    def __init__(self, length: int) -> None:
        self.total: FloatArray = np.zeros(length)
        self.reserved: FloatArray = np.zeros(length)
        self.oversold: FloatArray = np.zeros(length)  # total times ratio, with nothing reserved
        self.capacity: FloatArray = np.zeros(length)
        self.used: FloatArray = np.zeros(length)
        self.free: FloatArray = np.zeros(length)
        # What the weighers read for every placement, kept ready: total or oversold, less what is
        # reserved and what is used.
        self.idle: FloatArray = np.zeros(length)
        self.idle_oversold: FloatArray = np.zeros(length)
        # Each provider's (min_unit, max_unit, step_size).
        self.units: DictionaryColumn[frozenset[tuple[int, int, int]]] = DictionaryColumn(
            frozenset(), length
        )

    def grow(self, length: int) -> None:
        for name in self.NUMERIC:
            setattr(self, name, grown(getattr(self, name), length))
        self.units.grow(length)

    def copy(self, twin: "InventoryColumns | None" = None) -> "InventoryColumns":
        """Return a copy. If a twin has the same inventories, share them and copy only usage."""
        other = copy.copy(twin or self)
        for name in ("used", "free", "idle", "idle_oversold") if twin else self.NUMERIC:
            setattr(other, name, getattr(self, name).copy())
        other.units = twin.units if twin else self.units.copy()
        return other

    def set_used(self, rows: Rows, amounts: list[int]) -> None:
        """Set the use of rows that are one provider each. A row with no inventory stays blank."""
        used = np.where(self.total[rows] > 0, amounts, 0)
        taken = self.reserved[rows] + used
        self.used[rows], self.free[rows] = used, np.maximum(self.capacity[rows] - used, 0)
        self.idle[rows] = self.total[rows] - taken
        self.idle_oversold[rows] = self.oversold[rows] - taken

    def clear(self, row: int) -> None:
        for name in self.NUMERIC:
            getattr(self, name)[row] = 0
        self.units[row] = frozenset()
