"""Draws the throughput as SVG: python -m benchmarks.chart RESULTS.json > CHART.svg"""

import json
import math
import sys
from pathlib import Path
from xml.sax.saxutils import escape

from .report import RATE
from .spread import Spread

COLOURS = {"stock": "#9aa0a6", "stock-tuned": "#c4c8cc", "floor": "#c9dcf5"}
OUR_COLOUR = "#1a63c6"
DECADES = range(-1, 5)
WIDTH, LEFT, DECADE, BAR, TOP = 860, 130, 100, 17, 44


def position(rate: float) -> float:
    return LEFT + max(math.log10(rate) - DECADES[0], 0.02) * DECADE


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def bar(y: int, name: str, rate: Spread) -> list[str]:
    """Return a bar to the median, a line across the range, and their label."""
    size = f'width="{position(rate.median) - LEFT:.0f}" height="{BAR - 2}"'
    line = f"M{position(rate.least):.0f} {y + BAR / 2 - 1}H{position(rate.most):.0f}"
    return [
        f'<rect x="{LEFT}" y="{y}" {size} fill="{COLOURS.get(name, OUR_COLOUR)}"/>',
        f'<path d="{line}" stroke="#202124" stroke-width="2"/>',
        text(position(rate.most) + 6, y + 12, f"{name} {rate}"),
    ]


def draw(results: Path) -> str:
    rows = json.loads(results.read_text())["tables"]["speed"]
    bars, y, scenario = [], TOP, None
    for row in rows:
        if row["Scenario"] != scenario:
            scenario, y = row["Scenario"], y + 10
            bars.append(text(LEFT - 10, y + BAR - 5, scenario, "end"))
        bars += bar(y, row["Server"], Spread(**row[RATE]))
        y += BAR
    grid = [
        f'<path d="M{position(10**n):.0f} {TOP}V{y + 8}" stroke="#e4e6e9"/>'
        + text(position(10**n), y + 24, f"{10**n:,g}", "middle")
        for n in DECADES
    ]
    title = (
        f"Placements a second at {rows[0]['Hosts']:,} hosts: "
        f"the median and range of {rows[0][RATE]['runs']} runs (logarithmic)"
    )
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 36}"'
            ' font-family="sans-serif" font-size="12" fill="#202124">',
            '<rect width="100%" height="100%" fill="white"/>',
            f'<g font-size="15">{text(LEFT, 26, title)}</g>',
            *grid,
            *bars,
            "</svg>",
        ]
    )


if __name__ == "__main__":
    print(draw(Path(sys.argv[1])))
