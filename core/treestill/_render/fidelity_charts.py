"""The tree against the black box, and against smaller trees and simpler models."""

import numpy as np

from treestill._render.metrics import METRICS
from treestill._render.plot import DOTTED, Plot, Span, legend, padded, ticks
from treestill._render.svg import BLUE, INK, MUTED, ORANGE, markup, picture, side_by_side
from treestill._report.shapes import FidelityReport, SizeCurve
from treestill._tree.frozen import FrozenTree

MOST_PANELS = 6
ROW_WORDS = {"holdout": "held-out rows", "train": "fitting rows", "validation": "validation rows"}
CHALLENGER_NAMES = {"cart": "CART", "linear": "Linear", "additive": "Additive", "interactions": "Pairwise"}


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
