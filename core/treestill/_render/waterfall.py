"""One explanation's contributions, as steps from the baseline to the score."""

import math
from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Any

from treestill._render.formulas import leading_score, scale_words
from treestill._render.plot import SIZE, Plot, padded, ticks
from treestill._render.spelling import rounded, signed, value_words, visible
from treestill._render.svg import BLUE, INK, MUTED, ORANGE, PALE_ORANGE, add_text, markup, picture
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
    root = picture(width, len(names) * pitch + 62, f"Contributions to {scale}, from {first} to {last}.")
    across = padded([*totals, *ends], 0.05)
    plot = Plot(root, left, 14, width - left - right, len(names) * pitch, across, (len(names) - 0.5, -0.5))
    plot.x_axis(ticks(across, 2 if narrow or digits > 4 else 4), scale, grid=True)
    for row, total in enumerate([] if narrow else totals):  # They would cross the names.
        plot.line([total, total], [row, row + 1], MUTED)
    for row, (start, end) in enumerate(pairwise(totals), 1):
        colours = (BLUE, BLUE) if end >= start else (PALE_ORANGE, ORANGE)
        plot.box((start, end), (row - thickness / 2, row + thickness / 2), *colours)
    plot.marks(ends, [0, rows[-1]], "diamond", INK)
    heights = [14 + (row + (0.22 if narrow else 0.65)) * pitch for row in rows]
    for y, name, figure in zip(heights, names, figures, strict=True):
        x, anchor = (2, "start") if narrow else (left - 8, "end")
        add_text(root, name, x, y, anchor, width - 1.15 * text_width(figure, SIZE) - 20, SIZE, INK)
    for row, y, figure in zip(rows, heights, figures, strict=True):
        text = add_text(root, figure, width - 8, y, "end", width, SIZE, INK)
        text.set("font-weight", "bold" if row in (0, rows[-1]) else "normal")
    return markup(root)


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
