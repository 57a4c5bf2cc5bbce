"""The error for a name that is unknown, with the one that was probably meant."""

from collections.abc import Iterable

from ..text import nearest
from .errors import NotFound

_LONGEST = 80


def unknown(noun: str, name: str, known: Iterable[str]) -> NotFound:
    problem = f"There is no {noun} {name[:_LONGEST]!r}."
    if (meant := nearest(name[:_LONGEST], known, cutoff=0)) is None:
        return NotFound(f"{problem} This cloud has none.")
    return NotFound(f"{problem} The nearest is {meant!r}.")
