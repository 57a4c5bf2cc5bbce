"""Printing. Every string from a cloud is made printable, so none can act on the terminal."""

import asyncio
import concurrent.futures
import contextlib
import dataclasses
import json
import os
import sys
import threading
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from ..text import printable


def say(*lines: str) -> None:
    """Print lines, with their control characters spelled out."""
    _write("\n".join(map(printable, lines)))


def show_json(answer: object) -> None:
    _write(json.dumps(answer, indent=2, default=dataclasses.asdict))  # as ASCII, with escapes


async def read_line() -> bool:
    """Wait for a line on standard input. Return False if the input ends first."""
    answer = concurrent.futures.Future[bool]()
    answer.set_running_or_notify_cancel()

    def read() -> None:
        byte = b""
        with contextlib.suppress(OSError):
            while (byte := os.read(0, 1)) not in (b"", b"\n"):
                pass
        answer.set_result(byte == b"\n")

    threading.Thread(target=read, daemon=True).start()  # a pool's thread would outlast Ctrl-C
    return await asyncio.wrap_future(answer)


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
