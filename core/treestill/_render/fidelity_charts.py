"""The tree against the black box, and against smaller trees and simpler models."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from treestill._base.arrays import Floats, Mask
from treestill._render.figure import Chart, new_chart, tick_words
from treestill._render.metrics import METRICS
from treestill._render.svg import BLUE, INK, MUTED, ORANGE, side_by_side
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
    black_box, surrogate = (
        np.reshape(outputs, (-1, len(names)))
        for outputs in (report["scatter"]["black_box"], report["scatter"]["surrogate"])
    )
    name = f"P({tree.classes[output]})" if tree.classes else names[output]
    # A regressor's ticks can be long numbers.
    width, margin, side = (320, 56, 246) if tree.classes else (366, 100, 232)
    x, y = black_box[:, output], surrogate[:, output]
    with new_chart(width, side + 98, f"The tree’s {name} against the black box’s.") as chart:
        axes = chart.axes(margin, 44, side, side)
        if tree.classes:
            agrees = tree.class_indices(black_box) == tree.class_indices(surrogate)
            _scatter(axes, x, y, agrees, ("same class", "different class"), (0, 1))
        else:
            agrees = np.abs(x - y) <= (report["tolerance"] or [0.0] * len(names))[output]
            ends = (min(x.min(), y.min()), max(x.max(), y.max())) if len(x) else (0, 1)
            _scatter(axes, x, y, agrees, ("within tolerance", "beyond it"), ends)
        if tree.cutoff is not None:
            axes.axvline(tree.cutoff, color=MUTED, linewidth=0.8, linestyle=":", label="cut-off")
            axes.axhline(tree.cutoff, color=MUTED, linewidth=0.8, linestyle=":")
        axes.set_title(chart.label(name, side), y=1)
        tight = {"borderaxespad": 0, "handlelength": 1, "handletextpad": 0.4, "columnspacing": 1}
        chart.figure.legend(loc="upper center", ncols=3, markerscale=1.6, **tight)
        return chart.svg()


def _scatter(axes: Axes, x: Floats, y: Floats, agrees: Mask, words: tuple[str, str], ends: tuple[float, float]) -> None:
    room = (ends[1] - ends[0]) * 0.04 or abs(ends[0]) * 0.1 or 1
    limits = ends[0] - room, ends[1] + room
    axes.plot(limits, limits, color=INK, linewidth=0.8, zorder=3)
    axes.plot(x[agrees], y[agrees], "o", color=BLUE, markersize=3.5, markeredgewidth=0, alpha=0.5, label=words[0])
    axes.plot(x[~agrees], y[~agrees], "x", color=ORANGE, markersize=4.5, label=words[1])
    axes.set(xlim=limits, ylim=limits, xlabel="Black box", ylabel="Tree")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(3 if max(map(abs, limits)) > 1e4 else 4, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(tick_words)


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
    panels = []
    if curve:
        with new_chart(370, 280, "R² by size of tree.") as chart:
            _size_curve(_r2_axes(chart, limits), curve)
            panels.append(chart.svg())
    with new_chart(390, 280, "R² of the tree and of the challengers.") as chart:
        axes = _r2_axes(chart, limits)
        for place, (name, r2) in enumerate(models.items()):
            marker, colour = ("s", MUTED) if name in rivals else ("o", BLUE)
            axes.plot(place, max(r2, 0), marker, color=colour, markersize=8)
            axes.annotate(METRICS["r2"].spell(r2), (place, max(r2, 0)), (0, 8), textcoords="offset points", ha="center")
        axes.set_xlim(-0.5, max(len(models), 1) - 0.5)
        axes.set_xticks(range(len(models)), list(models), color=INK)
        axes.set_title(f"Challengers, on {ROW_WORDS[report['measured_on']]}", y=1.02)
        return side_by_side([*panels, chart.svg()])


def _r2_axes(chart: Chart, limits: tuple[float, float]) -> Axes:
    axes = chart.axes(64, 46, chart.width - 72, 204, ylim=limits, ylabel="R² against the black box")
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(*limits)
    axes.set_yticks([tick for tick in ticks if max(limits[0], 0) <= tick <= 1 + 1e-9])
    axes.grid(axis="y")
    return axes


def _size_curve(axes: Axes, curve: SizeCurve) -> None:
    points = [
        (point.get("size", point["leaves"]), max(r2, 0), point["chosen"])
        for point in curve["points"]
        if (r2 := point["r2"]) is not None
    ]
    axes.plot([point[0] for point in points], [point[1] for point in points], ".-", color=BLUE, markersize=8)
    for leaves, r2, chosen in points:
        if chosen:
            axes.plot(leaves, r2, "o", color=INK, markersize=13, fillstyle="none")
            axes.annotate("chosen", (leaves, r2), (0, 11), textcoords="offset points", ha="center")
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    axes.margins(x=0.09)
    axes.set_xlabel("Splits plus terms" if "size" in curve["points"][0] else "Leaves")
    axes.set_title(f"Trees of each size, on {ROW_WORDS[curve['measured_on']]}", y=1.02)
