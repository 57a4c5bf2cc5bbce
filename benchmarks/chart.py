"""Draws a run's throughput as SVG: python -m benchmarks.chart RESULTS.json > CHART.svg"""

import json
import math
import sys
from pathlib import Path
from xml.sax.saxutils import escape

COLOURS = {"stock": "#9aa0a6", "kilonova": "#1a63c6", "floor": "#c9dcf5"}
DECADES = range(-1, 5)
WIDTH, LEFT, DECADE, BAR, TOP = 760, 130, 100, 17, 44


def position(rate: float) -> float:
    return LEFT + max(math.log10(rate) - DECADES[0], 0.02) * DECADE


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(results: Path) -> str:
    measurements = json.loads(results.read_text())["measurements"]
    bars, y, scenario = [], TOP, None
    for each in measurements:
        if each["scenario"] != scenario:
            scenario, y = each["scenario"], y + 10
            bars.append(text(LEFT - 10, y + BAR, scenario, "end"))
        rate, name = each["fastest"]["placements_per_second"], each["contender"]
        size = f'width="{position(rate) - LEFT:.0f}" height="{BAR - 2}"'
        bars.append(f'<rect x="{LEFT}" y="{y}" {size} fill="{COLOURS[name]}"/>')
        bars.append(text(position(rate) + 6, y + 12, f"{name} {rate:,.{0 if rate >= 10 else 2}f}"))
        y += BAR
    grid = [
        f'<path d="M{position(10**n):.0f} {TOP}V{y + 8}" stroke="#e4e6e9"/>'
        + text(position(10**n), y + 24, f"{10**n:,g}", "middle")
        for n in DECADES
    ]
    title = f"Placements a second at {measurements[0]['hosts']:,} hosts (logarithmic)"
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
