"""The error for a name that is unknown, with the one that was probably meant."""

import difflib
import heapq
from collections.abc import Iterable

from .errors import NotFound

_LONGEST = 80
_COMPARED = 50


def unknown(noun: str, name: str, known: Iterable[str]) -> NotFound:
    problem = f"There is no {noun} {name[:_LONGEST]!r}."
    if (meant := _nearest(name[:_LONGEST].lower(), known)) is None:
        return NotFound(f"{problem} This cloud has none.")
    return NotFound(f"{problem} The nearest is {meant!r}.")


def _nearest(name: str, known: Iterable[str]) -> str | None:
    """difflib would take a second over a large fleet, so it gets only the likeliest names."""
    pairs = [name[start : start + 2] for start in range(len(name) - 1)][:24]

    def unlikeness(other: str) -> tuple[int, int, str]:
        return -sum(map(other.lower().__contains__, pairs)), abs(len(other) - len(name)), other

    return max(
        heapq.nsmallest(_COMPARED, known, key=unlikeness),
        key=lambda other: difflib.SequenceMatcher(None, name, other.lower()).ratio(),
        default=None,
    )
