"""The figures that are HTML, and so fit any width. They are for a page with the report's styles."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from treestill._render.branches import branches, condition_words
from treestill._render.diagram import draw_tree
from treestill._render.diagram_labels import model_lines
from treestill._render.formulas import output_parts, share_of_rows
from treestill._render.points import Points
from treestill._render.templating import render
from treestill._report.shapes import FidelityReport
from treestill._tree.explanation import mean_output
from treestill._tree.frozen import FrozenTree

MOST_BARS = 15
_TALLEST_IN_PRINT = 1100  # Pixels. A taller diagram is illegible on one page, so the outline is printed in its place.


def bar_chart(title: str, labels: Sequence[str], series: Mapping[str, Sequence[float]]) -> str:
    """Draw one or two series of shares as bars. Of two, the first is hollow."""
    rows = list(zip(labels[:MOST_BARS], *series.values(), strict=False))
    longest = max((share for _, *shares in rows for share in shares), default=0) or 1
    return render("bars.html", title=title, names=list(series), rows=rows, longest=longest)


def tree_figure(
    tree: FrozenTree, highlight: int | None = None, report: FidelityReport | None = None, *, linked: bool = False
) -> str:
    """As `draw_tree`, with an outline for narrow screens. A `linked` leaf leads to its card on the same page."""
    fidelity = {leaf["leaf"]: leaf for leaf in report["leaves"]} if report else {}
    items, points = dict[int, dict[str, Any]](), Points.of(tree)
    for branch in reversed(branches(tree).values()):
        node = branch.node
        below = [items[node["left"]], items[node["right"]]] if "split" in node else []
        items[node["id"]] = {
            "node": node,
            "condition": condition_words(branch.condition) if branch.condition else "All rows",
            "share": share_of_rows(tree, node),
            "means": output_parts(tree, mean_output(tree, node)),
            "fidelity": fidelity.get(node["id"]),
            "lines": model_lines(tree, node, points),
            "is_on_path": node["id"] == highlight or any(item["is_on_path"] for item in below),
            "below": below,
        }
    diagram = Markup(draw_tree(tree, highlight, report))
    is_tall = int(re.findall(r' height="(\d+)"', diagram)[0]) > _TALLEST_IN_PRINT
    return render("tree_figure.html", diagram=diagram, root=items[0], linked=linked, tall=is_tall)
