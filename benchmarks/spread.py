"""The median and range of a figure over several runs."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Spread:
    """A figure's median, least and most. It prints as ``1,329 (1,140 to 1,410)``."""

    median: float
    least: float
    most: float
    runs: int

    @classmethod
    def of(cls, figures: Iterable[float]) -> Self:
        values = list(figures)
        return cls(statistics.median(values), min(values), max(values), len(values))

    @classmethod
    def of_ratios(cls, figures: Iterable[float], baselines: Iterable[float]) -> Self:
        """Divide each run's figure by the baseline of the same run."""
        return cls.of(one / baseline for one, baseline in zip(figures, baselines, strict=True))

    def __str__(self) -> str:
        if self.least == self.most:
            return rounded(self.median)
        return f"{rounded(self.median)} ({rounded(self.least)} to {rounded(self.most)})"


def rounded(figure: float) -> str:
    """Write a figure with three digits, or as a whole number if it has more."""
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"
