"""Reads a trace: a CSV file with a row for each create and each delete."""

import csv
import io
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ...objects.errors import KilonovaError
from ...providers.names import check_resource_class
from ...providers.provider import MAX_AMOUNT
from ...settings.parsing.text import UnreadableFile, read_text
from ...text import did_you_mean, quoted
from ..weighers.fragmentation import Size

MAX_FILE_MIB = 256  # once it is decompressed
MAX_EVENTS = 5_000_000
MAX_SIZES = 4096

_COLUMNS = ("time", "event", "server")
_EVENTS = ("create", "delete")
_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 20
# "1.000" and "1,000" are not matched: either may be one, or a thousand.
_AMOUNT = re.compile(r"([0-9]{1,10})(?:[.,]0{1,2})?")


class TraceError(KilonovaError):
    """A trace cannot be read. The message names the file, the line and the cause."""


class TraceEvent(NamedTuple):
    """One row of a trace. A delete has the size of its server's create."""

    line: int
    time: float
    is_create: bool
    server: str
    size: Size


@dataclass(frozen=True)
class Trace:
    """The events of a trace in order, and the distinct sizes of its servers."""

    events: Sequence[TraceEvent]
    sizes: Sequence[Size]


def read_trace(path: Path) -> Trace:
    """Read and check a whole trace, which is gzipped if its name ends in ``.gz``."""
    try:
        text = read_text(path, MAX_FILE_MIB, gzipped=path.suffix.lower() == ".gz")
    except UnreadableFile as error:
        raise TraceError(str(error)) from None
    header_line, delimiter = _find_header(path, text)
    rows = csv.reader(
        itertools.islice(io.StringIO(text), header_line - 1, None), delimiter=delimiter
    )
    events: list[TraceEvent] = []
    try:
        reader = _RowReader(next(rows))
        for row in rows:
            if any(cells := [cell.strip() for cell in row]):
                events.append(reader.event(header_line + rows.line_num - 1, cells))
            if len(events) > MAX_EVENTS:
                raise ValueError(f"a trace has at most {MAX_EVENTS:,} events.")
    except (ValueError, csv.Error) as error:
        raise TraceError(f"{path}, line {header_line + rows.line_num - 1}: {error}") from None
    if not events:
        raise TraceError(f"{path}: has no events under its header.")
    return Trace(events, list(reader.sizes))


def _find_header(path: Path, text: str) -> tuple[int, str]:
    """Return the header's line and delimiter. A spreadsheet may put a title above it."""
    for number, line in enumerate(itertools.islice(io.StringIO(text), _MAX_TITLE_LINES), 1):
        for delimiter in _DELIMITERS:
            if set(_COLUMNS) <= {
                cell.strip(' "\n\t\xa0').lower() for cell in line.split(delimiter)
            }:
                return number, delimiter
    raise TraceError(
        f"{path}: has no header. The first line names the columns: time, event, server, and one "
        "for each resource class, such as VCPU."
    )


class _RowReader:
    """Turns the rows under one header into events. A bad row raises ValueError."""

    def __init__(self, header: Sequence[str]) -> None:
        names = [cell.strip().strip('"').upper() for cell in header]
        if twice := {name for name in names if name and names.count(name) > 1}:
            raise ValueError(f"the column {quoted(min(twice))} is there twice.")
        self._columns = [names.index(name.upper()) for name in _COLUMNS]
        self._classes = {
            name: at
            for at, name in sorted(enumerate(names), key=lambda each: each[1])
            if name and at not in self._columns
        }
        for name in self._classes:
            check_resource_class(name)
        if not self._classes:
            raise ValueError("there is no column for a resource class, such as VCPU.")
        self._named = {*self._columns, *self._classes.values()}
        self._width = len(names)
        self._living: dict[str, TraceEvent] = {}
        self._time = -math.inf
        self.sizes: dict[Size, Size] = {}  # equal sizes share one tuple

    def event(self, line: int, cells: list[str]) -> TraceEvent:
        if stray := [cell for at, cell in enumerate(cells) if cell and at not in self._named]:
            raise ValueError(f"{quoted(stray[0])} is in a column that has no name.")
        cells += [""] * (self._width - len(cells))
        time, kind, server = (cells[at] for at in self._columns)
        self._advance_to(time)
        if kind.lower() not in _EVENTS:
            hint = did_you_mean(kind, _EVENTS)
            raise ValueError(f"the event {quoted(kind)} is neither create nor delete.{hint}")
        if not server:
            raise ValueError("the server has no name.")
        size = tuple(self._amounts(cells))
        if kind.lower() == "delete":
            if (created := self._living.pop(server, None)) is None:
                raise ValueError(f"the server {quoted(server)} is deleted, but does not exist.")
            return TraceEvent(line, self._time, False, server, created.size)
        if created := self._living.get(server):
            raise ValueError(f"the server {quoted(server)} exists since line {created.line}.")
        if not size:
            raise ValueError(f"the server {quoted(server)} asks for nothing.")
        size = self.sizes.setdefault(size, size)
        if len(self.sizes) > MAX_SIZES:
            raise ValueError(f"a trace has at most {MAX_SIZES:,} distinct sizes.")
        self._living[server] = TraceEvent(line, self._time, True, server, size)
        return self._living[server]

    def _advance_to(self, text: str) -> None:
        try:
            time = float(text.replace(",", "."))
        except ValueError:
            time = math.nan
        if not math.isfinite(time) or re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}", text):
            raise ValueError(f"the time {quoted(text)} is not a plain number of seconds.")
        if time < self._time:
            raise ValueError(f"the time {quoted(text)} is before the last row's. Sort by time.")
        self._time = time

    def _amounts(self, cells: Sequence[str]) -> Iterator[tuple[str, int]]:
        for name, at in self._classes.items():
            match = _AMOUNT.fullmatch(cells[at] or "0")
            if match is None or int(match[1]) > MAX_AMOUNT:
                raise ValueError(
                    f"{name} is {quoted(cells[at])}, but must be a whole number from 0 to "
                    f"{MAX_AMOUNT}, with no separator between its digits."
                )
            if amount := int(match[1]):
                yield name, amount
