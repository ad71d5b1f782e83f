"""The report's charts: the tree against the black box and against simpler models, and each feature's effect on both."""

from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np

from treestill._base.arrays import Floats
from treestill._render.metrics import METRICS
from treestill._render.plot import DOTTED, Plot, Span, legend, padded, ticks
from treestill._render.spelling import rounded, visible
from treestill._render.svg import BLUE, FAINT, INK, MUTED, ORANGE, RULE, add, add_text, markup, picture, side_by_side
from treestill._render.widths import text_width
from treestill._report.section_shapes import Reliance, SplitCurves
from treestill._report.shapes import FidelityReport, SizeCurve
from treestill._tree.frozen import FrozenTree

MOST_PANELS = 6
ROW_WORDS = {"holdout": "held-out rows", "train": "fitting rows", "validation": "validation rows"}
CHALLENGER_NAMES = {"cart": "CART", "linear": "Linear", "additive": "Additive", "interactions": "Pairwise"}
MOST_CURVES = 60
_WIDTH, _HEIGHT, _SIZE = 226, 130, 11
_LEFT, _RIGHT, _TOP, _BOTTOM = 72, 220, 10, 108
_LEVEL_HEIGHT, _MOST_LEFT = 16, 120


def scatter_chart(tree: FrozenTree, report: FidelityReport) -> str:
    """Plot the tree's output against the black box's, in a panel per output or class."""
    shown = [1] if tree.task == "binary" else range(min(len(tree.document["outputs"]), MOST_PANELS))
    return side_by_side(_scatter_panel(tree, report, output) for output in shown)


def _scatter_panel(tree: FrozenTree, report: FidelityReport, output: int) -> str:
    names = tree.document["outputs"]
    black_box = np.reshape(report["scatter"]["black_box"], (-1, len(names)))
    surrogate = np.reshape(report["scatter"]["surrogate"], (-1, len(names)))
    name = f"P({tree.classes[output]})" if tree.classes else names[output]
    # A regressor's ticks can be long numbers.
    width, margin, side = (320, 56, 246) if tree.classes else (366, 100, 232)
    x, y = black_box[:, output], surrogate[:, output]
    if tree.classes:
        agrees = tree.class_indices(black_box) == tree.class_indices(surrogate)
        words = "same class", "different class"
    else:
        agrees = np.abs(x - y) <= (report["tolerance"] or [0.0] * len(names))[output]
        words = "within tolerance", "beyond it"
    limits = padded([0, 1] if tree.classes or not len(x) else [*x, *y], 0.04)
    root = picture(width, side + 98, f"The tree’s {name} against the black box’s.")
    plot = Plot(root, margin, 54, side, side, limits, limits)
    marked = ticks(limits, 2 if max(map(abs, limits)) > 1e4 else 4)
    plot.x_axis(marked, "Black box")
    plot.y_axis(marked, "Tree")
    plot.title(str(name))
    plot.marks(x[agrees], y[agrees], "dot", BLUE, opacity=0.5)
    plot.marks(x[~agrees], y[~agrees], "cross", ORANGE)
    plot.line(limits, limits, INK)
    legend(root, 8, 14, words[0], BLUE, "dot")
    legend(root, width - 214 + 70 * (not tree.classes), 14, words[1], ORANGE, "cross")
    if tree.cutoff is not None:
        plot.line(limits, [tree.cutoff] * 2, MUTED, DOTTED)
        plot.line([tree.cutoff] * 2, limits, MUTED, DOTTED)
        legend(root, width - 76, 14, "cut-off", MUTED, dashes=DOTTED)
    return markup(root)


def size_chart(report: FidelityReport) -> str:
    """Plot R² against the size of the tree, beside the challengers' on the same axis."""
    curve = report["curve"]
    own = (report["holdout"] or report["train"])["r2"]
    rivals = {CHALLENGER_NAMES[c["name"]]: c["metrics"]["r2"] for c in report["challengers"] if c["metrics"]}
    models = {name: r2 for name, r2 in ({"This tree": own} | rivals).items() if r2 is not None}
    known = [*models.values(), *(p["r2"] for p in (curve["points"] if curve else ()) if p["r2"] is not None)]
    # A negative R² is drawn at 0 and labelled with its value, or it would flatten all the rest.
    lowest = max(min(known, default=0), 0)
    room = max(1 - lowest, 0.01) * 0.12
    limits = lowest - room, 1 + room
    plot = _r2_plot(390, "R² of the tree and of the challengers.", (-0.5, max(len(models), 1) - 0.5), limits)
    plot.x_axis(dict(enumerate(models)))
    plot.title(f"Challengers, on {ROW_WORDS[report['measured_on']]}")
    for place, (name, r2) in enumerate(models.items()):
        plot.marks([place], [max(r2, 0)], *(("square", MUTED) if name in rivals else ("circle", BLUE)))
        plot.label(place, max(r2, 0), METRICS["r2"].spell(r2))
    return side_by_side([_size_curve(curve, limits) if curve else "", markup(plot.root)])


def _r2_plot(width: int, title: str, across: Span, up: Span) -> Plot:
    plot = Plot(picture(width, 280, title), 64, 30, width - 72, 204, across, up)
    plot.y_axis(ticks((max(up[0], 0), 1), 5), "R² against the black box", grid=True)
    return plot


def _size_curve(curve: SizeCurve, limits: Span) -> str:
    points = [
        (point.get("size", point["leaves"]), max(r2, 0), point["chosen"])
        for point in curve["points"]
        if (r2 := point["r2"]) is not None
    ]
    sizes, heights = [point[0] for point in points], [point[1] for point in points]
    across = padded(sizes or [1], 0.09)
    plot = _r2_plot(370, "R² by size of tree.", across, limits)
    plot.x_axis(ticks(across, 8, least_step=1), "Splits plus terms" if "size" in curve["points"][0] else "Leaves")
    plot.title(f"Trees of each size, on {ROW_WORDS[curve['measured_on']]}")
    plot.line(sizes, heights, BLUE)
    plot.marks(sizes, heights, "dot", BLUE)
    for size, r2, chosen in points:
        if chosen:
            plot.marks([size], [r2], "circle", INK, is_filled=False)
            plot.label(size, r2, "chosen")
    return markup(plot.root)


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
