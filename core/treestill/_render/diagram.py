"""The tree as SVG."""

from xml.etree.ElementTree import Element

from treestill._base.errors import DataError
from treestill._render.branches import branches, condition_words, leaf_conditions
from treestill._render.diagram_labels import SIZE, VALUES_COLUMN, Line, card_lines, model_lines
from treestill._render.diagram_layout import LINE_HEIGHT, PADDING, Box, lay_out
from treestill._render.points import Points
from treestill._render.scales import share_of_rows
from treestill._render.stamp import Stamp
from treestill._render.svg import BLUE, FAINT, INK, MUTED, ORANGE, PALE_BLUE, RULE, add, markup, picture
from treestill._render.text import leaf_headline, tree_headline
from treestill._render.widths import text_width
from treestill._report.shapes import FidelityReport
from treestill._tree.frozen import FrozenTree

_SHARE_BAR_WIDTH = 70
_STAMP_SIZE = 11


def draw_tree(
    tree: FrozenTree, highlight: int | None = None, report: FidelityReport | None = None, stamp: Stamp | None = None
) -> str:
    """Draw the tree. `highlight` is the id of the leaf whose path is marked, and `report` adds each leaf's fidelity."""
    walk = list(branches(tree))
    fidelity = {leaf["leaf"]: leaf for leaf in report["leaves"]} if report else {}
    points = Points.of(tree)
    cards = {leaf: card_lines(tree, tree.nodes[leaf], fidelity.get(leaf), points) for leaf in tree.conditions}
    title, on_path = tree_headline(tree), set()
    if highlight is not None:
        if highlight not in cards:
            raise DataError(f"The tree has no leaf {highlight}. Its leaves are {', '.join(map(str, sorted(cards)))}.")
        cards[highlight].insert(1, Line("This row ends here", BLUE, bold=True))
        title += f" The path to leaf {highlight} is marked."
        on_path = {highlight}
        for branch in reversed(walk):
            if branch.node["id"] in on_path and branch.parent is not None:
                on_path.add(branch.parent)

    if points:
        cards |= {above: model_lines(tree, tree.nodes[above], points) for above in points.own if above not in cards}
    layout = lay_out(walk, [Line("All rows", bold=True), Line(f"{tree.nodes[0]['n']:,}")], cards)
    root = _stamped(layout.width, layout.height, title, stamp) if stamp else picture(layout.width, layout.height, title)
    root.set("font-size", str(SIZE))
    # The marked path goes last, to lie on top where edges share a stretch.
    for node_id in sorted(layout.edges, key=on_path.__contains__):
        if node_id != 0 or node_id in cards:
            corners = " ".join(f"{x:.1f},{y:.1f}" for x, y in layout.edges[node_id])
            colour, thickness = (BLUE, 4) if node_id in on_path else (RULE, 1.5)
            add(root, "polyline", points=corners, fill="none", stroke=colour, stroke_width=thickness)
    for branch in walk:
        node, marked = branch.node, branch.node["id"] in on_path
        group = add(root, "g", data_node=node["id"], data_on_path="true" if marked else None)
        add(group, "title", condition_words(branch.condition) if branch.condition else title)
        _draw_box(group, layout.labels[node["id"]], FAINT, marked)
        if (card := layout.cards.get(node["id"])) and "split" in node:
            _draw_box(add(root, "g", data_shared=node["id"]), card, FAINT, marked)
        elif card:
            group = add(root, "g", data_leaf=node["id"], data_on_path="true" if marked else None)
            conditions = map(condition_words, leaf_conditions(tree, node["id"]))
            weakness = fidelity[node["id"]]["weak_reason"] if fidelity else None
            add(group, "title", "; ".join(filter(None, [leaf_headline(tree, node), *conditions, weakness])))
            _draw_box(group, card, "#fff", marked, weak=node["id"] in fidelity and fidelity[node["id"]]["weak"])
            _draw_share(group, card, share_of_rows(tree, node))
    return markup(root)


def _stamped(width: float, height: float, title: str, stamp: Stamp) -> Element:
    """Start a picture with the stamp below it, as text for people and as attributes for programs."""
    lines = stamp.lines()
    width = max(width, *(text_width(line, _STAMP_SIZE) + 2 * PADDING for line in lines))
    root = picture(width, height + len(lines) * LINE_HEIGHT + PADDING, f"{lines[0]}. {title}")
    root.attrib |= {f"data-{name.replace('_', '-')}": str(value) for name, value in stamp.fields().items()}
    for index, line in enumerate(lines):
        add(root, "text", line, x=PADDING, y=height + (index + 0.77) * LINE_HEIGHT, fill=MUTED, font_size=_STAMP_SIZE)
    return root


def _draw_box(group: Element, box: Box, fill: str, marked: bool, weak: bool = False) -> None:
    frame = add(group, "rect", x=box.x, y=box.y - box.height / 2, width=box.width, height=box.height, rx=5)
    frame.attrib |= {"fill": fill, "stroke": RULE}
    if weak:
        frame.attrib |= {"stroke": ORANGE, "stroke-width": "1.5", "stroke-dasharray": "6 3"}
    if marked:
        frame.attrib |= {"fill": PALE_BLUE, "stroke": BLUE, "stroke-width": "3"}
    for index, line in enumerate(box.lines):
        baseline = box.y + (index + 0.77 - len(box.lines) / 2) * LINE_HEIGHT
        weight = "bold" if line.bold else None
        if line.text:
            add(group, "text", line.text, x=box.x + PADDING, y=baseline, fill=line.colour, font_weight=weight)
        if line.values:
            add(group, "text", line.values, x=box.x + PADDING + VALUES_COLUMN, y=baseline, fill=MUTED)
        if line.points:
            add(group, "text", line.points, x=box.right - PADDING, y=baseline, fill=INK, text_anchor="end")


def _draw_share(group: Element, card: Box, share: float) -> None:
    x, y = card.right - PADDING - _SHARE_BAR_WIDTH, card.y - card.height / 2 + PADDING + 4
    add(group, "rect", x=x, y=y, width=_SHARE_BAR_WIDTH, height=7, fill="#fff", stroke=RULE)
    add(group, "rect", x=x, y=y, width=_SHARE_BAR_WIDTH * min(share, 1.0), height=7, fill=BLUE)
