"""A feature's effect on the black box: beside its effect on the tree, or on the two sides of a split."""

from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np

from treestill._base.arrays import Floats
from treestill._render.spelling import rounded, visible
from treestill._render.svg import BLUE, FAINT, ORANGE, RULE, add, add_text, markup, picture
from treestill._render.widths import text_width
from treestill._report.section_shapes import Reliance, SplitCurves
from treestill._tree.frozen import FrozenTree

MOST_CURVES = 60
_WIDTH, _HEIGHT, _SIZE = 226, 130, 11
_LEFT, _RIGHT, _TOP, _BOTTOM = 72, 220, 10, 108
_LEVEL_HEIGHT, _MOST_LEFT = 16, 120


@dataclass(frozen=True)
class Panel:
    entry: Reliance
    output: str
    svg: str


def reliance_panels(tree: FrozenTree, reliance: list[Reliance]) -> list[Panel]:
    """Draw each feature for the output that it moves most. All panels of one output share a scale."""
    curves = [
        (entry, curve)
        for entry in reliance
        if (curve := entry["curve"]) and curve["values"][1:] and (entry["share"] or entry["in_tree"])
    ]
    if not curves:
        return []
    heights = np.concatenate([[*curve["black_box"], *curve["surrogate"]] for _, curve in curves])
    low, high = heights.min(axis=0), heights.max(axis=0)
    panels = []
    for entry, curve in curves[:MOST_CURVES]:
        swings = np.ptp(curve["black_box"], axis=0) / (1.0 if tree.classes else np.where(high > low, high - low, 1.0))
        output = 1 if tree.task == "binary" else int(swings.argmax())
        name = f"P({tree.classes[output]})" if tree.classes else str(tree.document["outputs"][output])
        pair = np.array([curve["black_box"], curve["surrogate"]])[:, :, output]
        svg = _draw(f"Mean {name} by {entry['feature']}.", curve["values"], pair, (low[output], high[output]))
        panels.append(Panel(entry, name, svg))
    return panels


def split_chart(curves: SplitCurves) -> str:
    pair = np.array(curves["black_box"])
    title = f"The black box by {curves['feature']}, where {' and where '.join(curves['sides'])}."
    return _draw(title, curves["values"], pair, (pair.min(), pair.max()))


def _draw(title: str, values: list[float] | list[str], pair: Floats, ends: tuple[float, float]) -> str:
    own, imitated = (pair - ends[0]) / (ends[1] - ends[0] or 1.0)
    digits = next((n for n in range(2, 7) if abs(float(rounded(ends[1], n)) - ends[1]) <= (ends[1] - ends[0]) / 50), 7)
    labels = [rounded(end, digits) for end in ends]
    levels = [value for value in values if isinstance(value, str)]
    root = picture(_WIDTH, _TOP + _LEVEL_HEIGHT * len(levels) + 22 if levels else _HEIGHT, title)
    if levels:
        _dots(root, levels, own, imitated, labels)
    else:
        _lines(root, np.array(values, dtype=np.float64), own, imitated, labels)
    return markup(root)


def _lines(root: Element, values: Floats, own: Floats, imitated: Floats, labels: list[str]) -> None:
    across = _LEFT + (_RIGHT - _LEFT) * (values - values[0]) / (values[-1] - values[0] or 1.0)
    for label, y in zip(labels, (_BOTTOM, _TOP), strict=True):
        add(root, "path", d=f"M{_LEFT},{y}H{_RIGHT}", stroke=RULE if y == _BOTTOM else FAINT)
        add_text(root, label, _LEFT - 5, y + 3, "end", _LEFT - 6, _SIZE)
    for shares, colour, dashes in ((own, BLUE, None), (imitated, ORANGE, "5 3")):
        points = " ".join(f"{x:.1f},{_BOTTOM - (_BOTTOM - _TOP) * y:.1f}" for x, y in zip(across, shares, strict=True))
        add(root, "path", d=f"M{points}", fill="none", stroke=colour, stroke_width=2, stroke_dasharray=dashes)
    _ends(root, [rounded(values[0]), rounded(values[-1])], _HEIGHT - 5)


def _dots(root: Element, levels: list[str], own: Floats, imitated: Floats, labels: list[str]) -> None:
    """The names take what they need, up to half of the width."""
    left = round(min(max(_LEFT, *(text_width(visible(level), _SIZE) + 9 for level in levels)), _MOST_LEFT))
    for place, index in enumerate(np.argsort(-own, kind="stable")):
        y = _TOP + _LEVEL_HEIGHT * place
        add(root, "path", d=f"M{left},{y}H{_RIGHT}", stroke=FAINT)
        add_text(root, levels[index], left - 7, y + 4, "end", left - 8, _SIZE)
        one, other = (float(left + (_RIGHT - left) * shares[index]) for shares in (own, imitated))
        add(root, "rect", x=one - 3, y=y - 3, width=6, height=6, rx=3, fill=BLUE)
        add(root, "rect", x=other - 5, y=y - 5, width=10, height=10, rx=5, fill="none", stroke=ORANGE, stroke_width=1.5)
    _ends(root, labels, _TOP + _LEVEL_HEIGHT * len(levels) + 10, left)


def _ends(root: Element, labels: list[str], y: int, left: int = _LEFT) -> None:
    start = max(min(left, _RIGHT - round(sum(text_width(label, _SIZE) for label in labels)) - 6), _LEFT)
    for label, x, anchor in zip(labels, (start, _RIGHT), ("start", "end"), strict=True):
        add_text(root, label, x, y, anchor, (_RIGHT - _LEFT) / 2 - 2, _SIZE)
