"""One explanation's contributions, as steps from the baseline to the score."""

import math
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from matplotlib.ticker import MaxNLocator

from treestill._render.figure import SIZE, new_chart, tick_words
from treestill._render.scales import leading_score, scale_words
from treestill._render.spelling import rounded, signed, value_words, visible
from treestill._render.svg import BLUE, INK, MUTED, ORANGE, PALE_ORANGE
from treestill._render.widths import shortened, text_width
from treestill._tree.frozen import FrozenTree

_MOST_STEPS = 12
_WIDTH, _ROW, _NAME_WIDTH, _VALUE_WIDTH = 720, 26, 170, 125
_NARROW_WIDTH, _NARROW_ROW = 356, 38


def waterfall_chart(
    tree: FrozenTree, explanation: Mapping[str, Any], score: int | None = None, *, narrow: bool = False
) -> str:
    """Draw one score: by default, that of the class that the black box chose, or else the tree.

    A `narrow` chart fits a phone: each name and figure stands above its bar.
    """
    if score is None:
        score = leading_score(tree, (explanation.get("black_box") or explanation["surrogate"])["output"])
    names, effects = _steps(explanation, score)
    totals = list(accumulate(effects, initial=explanation["baseline"][score]))
    ends = totals[0], explanation["score"][score]
    names = ["Baseline: mean of all rows", *names, "This row’s score"]
    scale, rows = scale_words(tree, score), range(len(names))
    # Enough digits for the two ends to show the change between them.
    span, size = max(totals) - min(totals), max(map(abs, totals))
    digits = 4 + (min(max(int(math.log10(size / span)), 0), 8) if span else 0)
    first, last = (rounded(end, digits) for end in ends)
    figures = [first, *map(signed, effects), last]
    width, pitch, thickness = (_NARROW_WIDTH, _NARROW_ROW, 0.32) if narrow else (_WIDTH, _ROW, 0.6)
    left, right = (36, 36) if narrow else (max(text_width(name, SIZE) for name in names) + 20, 100)
    with new_chart(width, len(names) * pitch + 62, f"Contributions to {scale}, from {first} to {last}.") as chart:
        axes = chart.axes(left, 48, width - left - right, len(names) * pitch, ylim=(len(names) - 0.5, -0.5))
        axes.use_sticky_edges = False
        fills = [BLUE if effect >= 0 else PALE_ORANGE for effect in effects]
        edges = [BLUE if effect >= 0 else ORANGE for effect in effects]
        axes.barh(rows[1:-1], effects, left=totals[:-1], height=thickness, color=fills, edgecolor=edges)
        if not narrow:  # They would cross the names.
            axes.vlines(totals, rows[:-1], rows[1:], color=MUTED, linewidth=0.8, zorder=0.9)
        axes.plot(ends, [0, rows[-1]], "D", color=INK, markersize=7)
        for row, name, figure in zip(rows, names, figures, strict=True):
            weight = "bold" if row in (0, rows[-1]) else "normal"
            y = (48 + (len(names) - row - (0.22 if narrow else 0.65)) * pitch) / chart.height
            if narrow:
                label = chart.label(name, width - 1.15 * text_width(figure, SIZE) - 20)
                chart.figure.text(2 / width, y, label)
            chart.figure.text(1 - 8 / width, y, figure, ha="right", weight=weight)
        named = {} if narrow else {row: chart.label(name, left) for row, name in enumerate(names)}
        axes.set_yticks(list(named), list(named.values()), color=INK, size=SIZE)
        axes.spines["left"].set_visible(not narrow)
        axes.tick_params(axis="y", length=0, pad=8)
        axes.xaxis.set_major_locator(MaxNLocator(3 if narrow else 5, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(tick_words)
        axes.set_xlabel(chart.label(scale, width - left - right))
        axes.grid()
        return chart.svg()


def _steps(explanation: Mapping[str, Any], score: int) -> tuple[list[str], list[float]]:
    """Return names and effects, largest first. The smallest are summed, so that the steps still add up."""
    ranked = sorted(explanation["contributions"], key=lambda entry: -abs(entry["effect"][score]))
    shown = ranked if len(ranked) <= _MOST_STEPS else ranked[: _MOST_STEPS - 1]
    names, effects = [_name(entry) for entry in shown], [entry["effect"][score] for entry in shown]
    if rest := ranked[len(shown) :]:
        names.append(f"{len(rest)} other features")
        effects.append(sum(entry["effect"][score] for entry in rest))
    return names, effects


def _name(contribution: Mapping[str, Any]) -> str:
    name, value = shortened(visible(contribution["feature"]), _NAME_WIDTH, SIZE), contribution["value"]
    if value is None:
        return f"{name} is missing"
    if isinstance(value, float) and len(value_words(value)) > 10:
        return f"{name} ≈ {rounded(value, 6)}"
    return f"{name} = {shortened(value_words(value), _VALUE_WIDTH, SIZE)}"
