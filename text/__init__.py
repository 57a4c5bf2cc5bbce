"""Puts a user's text into a message safely, and finds the name that a user probably meant.

Every package may import this one, and it imports none of them.
"""

import difflib
import heapq
from collections.abc import Iterable

_MAX_QUOTED_LENGTH = 80
_MAX_COMPARED_LENGTH = 255
_MAX_COMPARED_NAMES = 200
_MAX_LETTER_PAIRS = 24


def printable(text: str) -> str:
    """Escape every character that a terminal would act on, or would not show."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def quoted(text: str) -> str:
    """Return a user's text as a message shows it: in quotes, short and printable."""
    ellipsis = "..." if len(text) > _MAX_QUOTED_LENGTH else ""
    return f'"{printable(text[:_MAX_QUOTED_LENGTH])}{ellipsis}"'


def nearest(name: str, known: Iterable[str], *, cutoff: float = 0.75) -> str | None:
    """Return the known name that is most like ``name`` in any letter case, or None.

    A name counts only if its likeness, from 0 to 1, is at least ``cutoff``.
    """
    name = name[:_MAX_COMPARED_LENGTH].lower()
    # The pairs are spread over the name, as the hosts of a fleet often differ only at one end.
    step = len(name) // _MAX_LETTER_PAIRS + 1
    pairs = [name[start : start + 2] for start in range(len(name) - 2, -1, -step)]

    def rough_distance(other: str) -> tuple[int, int, str]:
        return -sum(map(other.lower().__contains__, pairs)), abs(len(other) - len(name)), other

    def likeness(other: str) -> float:
        return difflib.SequenceMatcher(None, other.lower(), name).ratio()

    # difflib would take seconds over a large fleet, so it gets only the likeliest names.
    likeliest = heapq.nsmallest(_MAX_COMPARED_NAMES, known, key=rough_distance)
    best = max(likeliest, key=likeness, default=None)
    return best if best is not None and likeness(best) >= cutoff else None


def did_you_mean(name: str, known: Iterable[str], *, cutoff: float = 0.75) -> str:
    """Return a sentence, with a space before it, that offers the nearest name, or else ""."""
    meant = nearest(name, known, cutoff=cutoff)
    return f" Did you mean {meant}?" if meant else ""
