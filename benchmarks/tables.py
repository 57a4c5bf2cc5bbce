"""Tables of figures, as Markdown that can go into the manual, and as JSON."""

import json
import os
import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from .spread import Spread, rounded

Cell = Spread | float | str | None


@dataclass(frozen=True)
class Table:
    """Some rows, each of which has its cells by their heading."""

    title: str
    rows: Sequence[Mapping[str, Cell]]

    def markdown(self) -> str:
        first = self.rows[0]
        rule = "|".join("---" if isinstance(cell, str) else "--:" for cell in first.values())
        body = (_line([_text(cell) for cell in row.values()]) for row in self.rows)
        return "\n".join([self.title, "", _line(list(first)), f"|{rule}|", *body, ""])


def publish(tables: Mapping[str, Table], measurements: Sequence[object], path: Path) -> None:
    """Print the tables that have rows. Write them as JSON, with the measurements behind them."""
    document = {
        "machine": {
            "architecture": platform.machine(),
            "cores": os.cpu_count(),
            "memory_gib": round(psutil.virtual_memory().total / 2**30),
            "python": platform.python_version(),
        },
        "tables": {name: table.rows for name, table in tables.items()},
        "measurements": measurements,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, indent=2, default=asdict) + "\n")
    for table in tables.values():
        if table.rows:
            print(table.markdown())
    print(f"Written to {path}")


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _text(cell: Cell) -> str:
    if isinstance(cell, int | float):
        return rounded(cell)
    return "" if cell is None else str(cell)
