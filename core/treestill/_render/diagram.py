"""The tree as SVG. Leaves go down the page in one column, so more leaves never make it wider.

A shallow tree fans out from left to right. One that would be too wide that way hangs like an outline, where a level
costs only an indent. So does one whose splits have cards of their own.
"""

from dataclasses import dataclass
from xml.etree.ElementTree import Element

from treestill._base.errors import DataError
from treestill._render.branches import Branch, branches, condition_words
from treestill._render.diagram_labels import (
    CARD_TEXT_WIDTH,
    SIZE,
    VALUES_COLUMN,
    Line,
    card_lines,
    edge_lines,
    model_lines,
)
from treestill._render.formulas import share_of_rows
from treestill._render.points import Points
from treestill._render.stamp import Stamp
from treestill._render.svg import BLUE, FAINT, INK, MUTED, ORANGE, PALE_BLUE, RULE, add, markup, picture
from treestill._render.text import leaf_headline, tree_headline
from treestill._render.widths import text_width
from treestill._report.shapes import FidelityReport
from treestill._tree.frozen import FrozenTree

MARGIN, PADDING, LINE_HEIGHT = 12, 7, 15
CARD_WIDTH = CARD_TEXT_WIDTH + 2 * PADDING
_GAP, _STEM = 10, 12
_WIDEST_FAN = 600
_FAN_LABEL_WIDTHS = (190, 150, 120)
_OUTLINE_LABEL_WIDTH, _OUTLINE_INDENTS = 260, 300
_LEAST_INDENT, _MOST_INDENT = 16, 44
_SHARE_BAR_WIDTH = 70
_STAMP_SIZE = 11


@dataclass
class Box:
    """`x` is the left edge and `y` the middle."""

    lines: list[Line]
    width: float
    height: float
    x: float = MARGIN
    y: float = 0.0

    @property
    def right(self) -> float:
        return self.x + self.width


@dataclass(frozen=True)
class Layout:
    """By node id: the label on the edge into the node, its card if it has one, and the points that the edge passes."""

    labels: dict[int, Box]
    cards: dict[int, Box]
    edges: dict[int, list[tuple[float, float]]]
    width: float
    height: float


def _lay_out(walk: dict[int, Branch], root: list[Line], card_lines: dict[int, list[Line]]) -> Layout:
    cards = {leaf: Box(lines, CARD_WIDTH, len(lines) * LINE_HEIGHT + 2 * PADDING) for leaf, lines in card_lines.items()}
    has_shared_cards = any("split" in walk[node_id].node for node_id in cards)
    parents = {node_id: branch.path[-2] for node_id, branch in walk.items() if branch.depth}
    for label_width in _FAN_LABEL_WIDTHS:
        labels = _labels(walk, root, label_width)
        for node_id, above in parents.items():
            labels[node_id].x = labels[above].right + 2 * _STEM
        if fans := not has_shared_cards and max(label.right for label in labels.values()) <= _WIDEST_FAN:
            height = _fan_out(walk, labels, cards)
            break
    else:
        labels = _labels(walk, root, _OUTLINE_LABEL_WIDTH)
        height = _hang(walk, labels, cards)
    column = max(label.right for label in labels.values()) + 2 * _STEM
    for leaf, card in cards.items():
        card.x, card.y = column, labels[leaf].y
    edges = {}
    for node_id, label in labels.items():
        parent = labels[parents.get(node_id, node_id)]
        bend = parent.right + _STEM if fans else parent.x + _LEAST_INDENT / 2
        end = column if node_id in cards else label.x
        edges[node_id] = [(parent.x + _LEAST_INDENT / 2, parent.y), (bend, parent.y), (bend, label.y), (end, label.y)]
    return Layout(labels, cards, edges, column + CARD_WIDTH + MARGIN, height - _GAP + MARGIN)


def _labels(walk: dict[int, Branch], root: list[Line], width: float) -> dict[int, Box]:
    labels = {}
    for node_id, branch in walk.items():
        lines = edge_lines(branch.condition, width) if branch.condition else root
        widest = max(line.width for line in lines)
        labels[node_id] = Box(lines, widest + 2 * PADDING, len(lines) * LINE_HEIGHT + PADDING)
    return labels


def _fan_out(walk: dict[int, Branch], labels: dict[int, Box], cards: dict[int, Box]) -> float:
    """Stack the leaves, and put each split midway between its two sides."""
    bottom = _stack([(labels[leaf], card) for leaf, card in cards.items()])
    for node in (branch.node for branch in reversed(walk.values()) if "split" in branch.node):
        labels[node["id"]].y = (labels[node["left"]].y + labels[node["right"]].y) / 2
    return bottom


def _hang(walk: dict[int, Branch], labels: dict[int, Box], cards: dict[int, Box]) -> float:
    """Give each edge a row of its own, indented by its depth."""
    indent = min(max(_OUTLINE_INDENTS / max(branch.depth for branch in walk.values()), _LEAST_INDENT), _MOST_INDENT)
    for node_id, label in labels.items():
        label.x = MARGIN + walk[node_id].depth * indent
    return _stack([(label, cards.get(node_id)) for node_id, label in labels.items()])


def _stack(rows: list[tuple[Box, Box | None]]) -> float:
    """Set each label as high as it can go, level with its card if it has one, and return the bottom."""
    label_floor = card_floor = float(MARGIN)
    for label, card in rows:
        label.y = label_floor + label.height / 2
        if card:
            label.y = max(label.y, card_floor + card.height / 2)
            card_floor = label.y + card.height / 2 + _GAP
        label_floor = label.y + label.height / 2 + _GAP
    return max(label_floor, card_floor)


def draw_tree(
    tree: FrozenTree, highlight: int | None = None, report: FidelityReport | None = None, stamp: Stamp | None = None
) -> str:
    """Draw the tree. `highlight` is the id of the leaf whose path is marked, and `report` adds each leaf's fidelity."""
    walk = branches(tree)
    fidelity = {leaf["leaf"]: leaf for leaf in report["leaves"]} if report else {}
    points = Points.of(tree)
    cards = {leaf: card_lines(tree, tree.nodes[leaf], fidelity.get(leaf), points) for leaf in tree.conditions}
    title, on_path = tree_headline(tree), list[int]()
    if highlight is not None:
        if highlight not in cards:
            raise DataError(f"The tree has no leaf {highlight}. Its leaves are {', '.join(map(str, sorted(cards)))}.")
        cards[highlight].insert(1, Line("This row ends here", BLUE, bold=True))
        title += f" The path to leaf {highlight} is marked."
        on_path = walk[highlight].path

    if points:
        cards |= {above: model_lines(tree, tree.nodes[above], points) for above in points.own if above not in cards}
    layout = _lay_out(walk, [Line("All rows", bold=True), Line(f"{tree.nodes[0]['n']:,}")], cards)
    root = _stamped(layout.width, layout.height, title, stamp) if stamp else picture(layout.width, layout.height, title)
    root.set("font-size", str(SIZE))
    # The marked path goes last, to lie on top where edges share a stretch.
    for node_id in sorted(layout.edges, key=on_path.__contains__):
        if node_id != 0 or node_id in cards:
            corners = " ".join(f"{x:.1f},{y:.1f}" for x, y in layout.edges[node_id])
            colour, thickness = (BLUE, 4) if node_id in on_path else (RULE, 1.5)
            add(root, "polyline", points=corners, fill="none", stroke=colour, stroke_width=thickness)
    for node_id, branch in walk.items():
        node, marked = branch.node, node_id in on_path
        group = add(root, "g", data_node=node_id, data_on_path="true" if marked else None)
        add(group, "title", condition_words(branch.condition) if branch.condition else title)
        _draw_box(group, layout.labels[node_id], FAINT, marked)
        if (card := layout.cards.get(node_id)) and "split" in node:
            _draw_box(add(root, "g", data_shared=node_id), card, FAINT, marked)
        elif card:
            group = add(root, "g", data_leaf=node_id, data_on_path="true" if marked else None)
            conditions = map(condition_words, branch.reaching)
            weakness = fidelity[node_id]["weak_reason"] if fidelity else None
            add(group, "title", "; ".join(filter(None, [leaf_headline(tree, node), *conditions, weakness])))
            _draw_box(group, card, "#fff", marked, weak=node_id in fidelity and fidelity[node_id]["weak"])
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
