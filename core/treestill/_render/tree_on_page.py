"""The tree on a page: the diagram, and for a narrow screen an outline in which every leaf is in view."""

import re
from typing import Any

from markupsafe import Markup

from treestill._render.branches import branches, condition_words
from treestill._render.diagram import draw_tree
from treestill._render.diagram_labels import model_lines
from treestill._render.points import Points
from treestill._render.scales import output_parts, share_of_rows
from treestill._render.templating import template_environment
from treestill._report.shapes import FidelityReport
from treestill._tree.explanation import mean_output
from treestill._tree.frozen import FrozenTree

_TALLEST_IN_PRINT = 1100  # Pixels. A taller diagram is illegible on one page, so the outline is printed in its place.


def tree_figure(
    tree: FrozenTree, highlight: int | None = None, report: FidelityReport | None = None, *, linked: bool = False
) -> str:
    """As `draw_tree`, for a page with the report's styles. A `linked` leaf leads to its card on the same page."""
    fidelity = {leaf["leaf"]: leaf for leaf in report["leaves"]} if report else {}
    walk, items, points = list(branches(tree)), dict[int, dict[str, Any]](), Points.of(tree)
    for branch in reversed(walk):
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
    return _templates.get_template("tree_figure.html").render(
        diagram=diagram, root=items[0], linked=linked, tall=is_tall
    )


_templates = template_environment()
