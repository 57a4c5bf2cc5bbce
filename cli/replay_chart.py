"""Draws the replays of ``kilonova simulate`` as an SVG chart."""

import itertools
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from ..scheduler.replay.run import Sample
from ..text import printable

_PANELS = {"refused": "Servers refused so far", "empty_hosts": "Empty hosts"}
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#000000")
_LEFT, _WIDTH, _HEIGHT, _GAP, _LINE = 70, 640, 160, 60, 20

Runs = Sequence[tuple[str, Sequence[Sample]]]


def draw_chart(runs: Runs) -> str:
    """Return a document with a panel for each figure, and in it a line for each named run."""
    legend = len(_PANELS) * (_HEIGHT + _GAP) + _GAP
    size = {"width": str(_LEFT + _WIDTH + 30), "height": str(legend + _LINE * len(runs))}
    svg = Element("svg", size, xmlns="http://www.w3.org/2000/svg", style="font: 13px sans-serif")
    SubElement(svg, "rect", size, fill="white")
    for number, figure in enumerate(_PANELS):
        _panel(svg, runs, figure, top=_GAP * 2 // 3 + number * (_HEIGHT + _GAP))
    for number, ((name, _), colour) in enumerate(zip(runs, itertools.cycle(_COLOURS))):
        _label(svg, _LEFT, legend + number * _LINE, f"— {printable(name)}", fill=colour)
    return tostring(svg, "unicode")


def _panel(svg: Element, runs: Runs, figure: str, top: int) -> None:
    samples = [sample for _, each in runs for sample in each]
    most = max(1, *(getattr(sample, figure) for sample in samples))
    start, end = min(s.time for s in samples), max(s.time for s in samples)
    bottom, right = top + _HEIGHT, _LEFT + _WIDTH

    _label(svg, _LEFT, top - 12, _PANELS[figure])
    _label(svg, _LEFT - 8, top + 5, f"{most:,}", style="text-anchor: end")
    _label(svg, _LEFT - 8, bottom + 5, "0", style="text-anchor: end")
    _label(svg, _LEFT, bottom + 18, f"{start:,.0f} s")
    _label(svg, right, bottom + 18, f"{end:,.0f} s", style="text-anchor: end")
    SubElement(svg, "path", d=f"M{_LEFT} {top}V{bottom}H{right}", fill="none", stroke="#888")
    for (_, each), colour in zip(runs, itertools.cycle(_COLOURS)):
        points = " ".join(
            f"{_LEFT + _WIDTH * (sample.time - start) / (end - start or 1):.1f},"
            f"{bottom - _HEIGHT * getattr(sample, figure) / most:.1f}"
            for sample in each
        )
        SubElement(svg, "polyline", points=points, fill="none", stroke=colour)


def _label(svg: Element, x: int, y: int, text: str, **attributes: str) -> None:
    SubElement(svg, "text", attributes, x=str(x), y=str(y)).text = text
