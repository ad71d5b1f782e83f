"""A leaf's effect curves, as small panels on one vertical scale.

A report has hundreds of panels and matplotlib's axes are slow to make, so the panels are artists on the bare figure.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.transforms import IdentityTransform
from numpy.typing import ArrayLike

from treestill._render.effects import Curve
from treestill._render.figure import Chart, new_chart
from treestill._render.spelling import rounded, signed
from treestill._render.svg import BLUE, FAINT, INK, MUTED, ORANGE, RULE

_STYLES = [(BLUE, "-", "o"), (ORANGE, "--", "s"), ("#1d7a55", ":", "^"), ("#7a3e9d", "-.", "v")]
MOST_SERIES = len(_STYLES)
_COLUMNS, _LEFT, _PITCH, _PANEL_WIDTH = 5, 58, 140, 128
_ROW, _PANEL_HEIGHT, _INSET = 112, 72, 6
_SMALL, _MISSING_WIDTH, _MOST_NAMED_LEVELS = 10, 16, 3
_PIXELS = IdentityTransform()


def effect_chart(curves: Sequence[Curve], series: dict[int, str], extent: tuple[float, float], title: str) -> str:
    """Draw a panel per curve and a line per score in `series`, which names them. `extent` is the vertical scale."""
    rows, legend = math.ceil(len(curves) / _COLUMNS), 22 * (len(series) > 1)
    low, high = extent if extent[0] < extent[1] else (-1.0, 1.0)
    with new_chart(_LEFT + _COLUMNS * _PITCH, rows * _ROW + legend, title) as chart:
        if legend:
            _legend(chart, list(series.values()))
        for place, curve in enumerate(curves):
            row, column = divmod(place, _COLUMNS)
            panel = _Panel(chart, _LEFT + column * _PITCH, (rows - 1 - row) * _ROW + 20, low, high)
            panel.draw(curve, list(series))
            if not column:
                panel.name_the_scale()
        return chart.svg()


class _Panel:
    def __init__(self, chart: Chart, left: float, bottom: float, low: float, high: float) -> None:
        self.chart, self.left, self.bottom, self.low, self.high = chart, left, bottom, low, high

    def height_of(self, effect: ArrayLike) -> Any:
        return self.bottom + np.interp(np.asarray(effect), (self.low, self.high), (_INSET, _PANEL_HEIGHT - _INSET))

    def name_the_scale(self) -> None:
        zero = self.height_of(0)
        _text(self.chart, self.left - 5, zero - 3.5, "0", _LEFT, "right")
        for end in (self.low, self.high):
            if abs(self.height_of(end) - zero) > _SMALL:
                words = signed(end, 3) if abs(end) < 1e7 else f"{end:+.2g}"
                _text(self.chart, self.left - 5, self.height_of(end) - 3.5, words, _LEFT, "right")

    def draw(self, curve: Curve, scores: list[int]) -> None:
        chart, left, right = self.chart, self.left, self.left + _PANEL_WIDTH
        ground = Rectangle((left, self.bottom), _PANEL_WIDTH, _PANEL_HEIGHT, facecolor=FAINT, transform=_PIXELS)
        chart.figure.add_artist(ground)
        _line(chart, [left, right], [self.height_of(0)] * 2, color=RULE, linewidth=0.8)
        _text(chart, left, self.bottom + _PANEL_HEIGHT + 4, curve.feature, _PANEL_WIDTH + 6, "left", 11, INK)
        if curve.missing is not None:
            right -= _MISSING_WIDTH
            _line(chart, [right, right], [self.bottom, self.bottom + _PANEL_HEIGHT], color="white", linewidth=2)
            _text(chart, right + _MISSING_WIDTH / 2, self.bottom - 12, "?", _MISSING_WIDTH, "center")
            for score, (colour, _, marker) in zip(scores, _STYLES, strict=False):
                x, y = [right + _MISSING_WIDTH / 2], [self.height_of(curve.missing[score])]
                _line(chart, x, y, color=colour, marker=marker, markersize=5, fillstyle="none")
        if len(curve.x):
            (self._numbers if curve.levels is None else self._levels)(curve, scores, right - left)

    def _numbers(self, curve: Curve, scores: list[int], width: float) -> None:
        first, last = curve.x[0], curve.x[-1]
        x = self.left + np.interp(curve.x, (first, last), (_INSET, width - _INSET))
        for score, (colour, dashes, marker) in zip(scores, _STYLES, strict=False):
            dot = marker if len(x) == 1 else ""
            _line(self.chart, x, self.height_of(curve.effects[:, score]), color=colour, linestyle=dashes, marker=dot)
        digits = next((count for count in range(3, 9) if rounded(first, count) != rounded(last, count)), 3)
        self._name_the_ends(rounded(first, digits), rounded(last, digits), width, width)

    def _levels(self, curve: Curve, scores: list[int], width: float) -> None:
        """Draw a mark per level, from the lowest effect to the highest."""
        order = np.argsort(curve.effects[:, scores[0]], kind="stable")
        names, pitch = [(curve.levels or [])[index] for index in order], width / len(order)
        x = self.left + (np.arange(len(order)) + 0.5) * pitch
        for score, (colour, _, marker) in zip(scores, _STYLES, strict=False):
            y, size = self.height_of(curve.effects[order, score]), min(max(pitch * 0.7, 2), 5)
            _line(self.chart, x, y, color=colour, linestyle="", marker=marker, markersize=size)
        if len(names) > _MOST_NAMED_LEVELS:
            self._name_the_ends(names[0], names[-1], width, width / 2 - 8)
            _text(self.chart, self.left + width / 2, self.bottom - 12, "…", width, "center")
        else:
            for middle, name in zip(x, names, strict=True):
                _text(self.chart, middle, self.bottom - 12, name, pitch - 2, "center")

    def _name_the_ends(self, first: str, last: str, width: float, room: float) -> None:
        _text(self.chart, self.left, self.bottom - 12, first, room, "left")
        _text(self.chart, self.left + width - 2, self.bottom - 12, last, room, "right")


def _legend(chart: Chart, names: list[str]) -> None:
    pitch, y = _COLUMNS * _PITCH / MOST_SERIES, chart.height - 10
    for place, (name, (colour, dashes, marker)) in enumerate(zip(names, _STYLES, strict=False)):
        x = _LEFT + place * pitch
        _line(
            chart,
            [x, x + 17, x + 34],
            [y] * 3,
            color=colour,
            linestyle=dashes,
            marker=marker,
            markevery=[1],
            markersize=5,
        )
        _text(chart, x + 40, y - 4, name, pitch - 48, "left", 11, INK)


def _line(chart: Chart, x: ArrayLike, y: ArrayLike, **looks: Any) -> None:
    chart.figure.add_artist(Line2D(np.asarray(x), np.asarray(y), transform=_PIXELS, **looks))


def _text(
    chart: Chart, x: float, y: float, text: str, width: float, align: str, size: int = _SMALL, colour: str = MUTED
) -> None:
    chart.figure.text(x, y, chart.label(text, width, size), ha=align, size=size, color=colour, transform=_PIXELS)
