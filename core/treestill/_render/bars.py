"""Shares as horizontal bars: importances, or the same things before and after."""

from collections.abc import Mapping, Sequence

import numpy as np

from treestill._base.wording import percent
from treestill._render.figure import SIZE, new_chart
from treestill._render.spelling import visible
from treestill._render.svg import BLUE, INK, PALE_BLUE
from treestill._render.widths import text_width

MOST_BARS = 15
_WIDTH, _WIDEST_LABEL = 720, 320


def bar_chart(title: str, labels: Sequence[str], series: Mapping[str, Sequence[float]]) -> str:
    """Draw one or two series of shares. Of two, the first is hollow and the second solid."""
    labels, paired = labels[:MOST_BARS], len(series) > 1
    rows, thickness = np.arange(len(labels)), 0.76 / len(series)
    height = max(len(labels), 1) * (36 if paired else 22)
    left = min(max((text_width(visible(label), SIZE) for label in labels), default=0), _WIDEST_LABEL) + 16
    with new_chart(_WIDTH, height + (36 if paired else 12), title) as chart:
        axes = chart.axes(left, 6, _WIDTH - left - 50, height, xticks=[], ylim=(max(len(labels), 1) - 0.5, -0.5))
        for index, (name, values) in enumerate(series.items()):
            shares, places = values[:MOST_BARS], rows + (index + 0.5) * thickness - 0.38
            fill = PALE_BLUE if paired and not index else BLUE
            bars = axes.barh(places, shares, thickness * 0.85, color=fill, edgecolor=BLUE, label=chart.label(name, 150))
            axes.bar_label(bars, [percent(share) for share in shares], padding=4, size=11)
        axes.set_xlim(left=0)
        axes.set_yticks(rows, [chart.label(label, _WIDEST_LABEL) for label in labels], color=INK, size=SIZE)
        axes.tick_params(length=0, pad=8)
        axes.spines["bottom"].set_visible(False)
        if paired and labels:
            axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, columnspacing=12, borderaxespad=0)
        return chart.svg()
