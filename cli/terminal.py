"""Printing. Every string from a cloud is made printable, so none can act on the terminal."""

import dataclasses
import json
import os
import sys
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from ..text import printable


def say(*lines: str) -> None:
    """Print lines, with their control characters spelled out."""
    _write("\n".join(map(printable, lines)))


def show_json(answer: object) -> None:
    _write(json.dumps(answer, indent=2, default=dataclasses.asdict))  # as ASCII, with escapes


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], indent: int = 0) -> list[str]:
    """Return aligned lines, never wrapped or cut. A heading that starts with ``>`` aligns right."""
    titles = [heading.removeprefix(">") for heading in headings]
    cells = [titles, *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(text: str, width: int, heading: str) -> str:
        gap = " " * (width - cell_len(text))
        return gap + text if heading.startswith(">") else text + gap

    return [(" " * indent + "  ".join(map(padded, r, widths, headings))).rstrip() for r in cells]


def counted(count: int, noun: str) -> str:
    """Return a number with its noun, as in "1 host" or "2,000 hosts"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _cell(value: object) -> str:
    match value:
        case None:
            return "-"
        case int():
            return f"{value:,}"
        case float():
            return f"{value + 0.0:,.3f}"
    return printable(str(value))


def _write(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:  # `| head` has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
