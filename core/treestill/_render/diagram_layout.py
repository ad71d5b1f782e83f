"""Places the diagram's boxes. Leaves go down the page in one column, so more leaves never make it wider.

A shallow tree fans out from left to right. One that would be too wide that way hangs like an outline, where a level
costs only an indent. So does one whose splits have cards of their own.
"""

from dataclasses import dataclass

from treestill._render.branches import Branch
from treestill._render.diagram_labels import CARD_TEXT_WIDTH, Line, edge_lines

MARGIN, PADDING, LINE_HEIGHT = 12, 7, 15
CARD_WIDTH = CARD_TEXT_WIDTH + 2 * PADDING
_GAP, _STEM = 10, 12
_WIDEST_FAN = 600
_FAN_LABEL_WIDTHS = (190, 150, 120)
_OUTLINE_LABEL_WIDTH, _OUTLINE_INDENTS = 260, 300
_LEAST_INDENT, _MOST_INDENT = 16, 44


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


def lay_out(branches: list[Branch], root: list[Line], card_lines: dict[int, list[Line]]) -> Layout:
    cards = {leaf: Box(lines, CARD_WIDTH, len(lines) * LINE_HEIGHT + 2 * PADDING) for leaf, lines in card_lines.items()}
    has_shared_cards = any("split" in branch.node and branch.node["id"] in cards for branch in branches)
    for label_width in _FAN_LABEL_WIDTHS:
        labels = _labels(branches, root, label_width)
        for branch in branches:
            if branch.parent is not None:
                labels[branch.node["id"]].x = labels[branch.parent].right + 2 * _STEM
        if fans := not has_shared_cards and max(label.right for label in labels.values()) <= _WIDEST_FAN:
            height = _fan_out(branches, labels, cards)
            break
    else:
        labels = _labels(branches, root, _OUTLINE_LABEL_WIDTH)
        height = _hang(branches, labels, cards)
    column = max(label.right for label in labels.values()) + 2 * _STEM
    for leaf, card in cards.items():
        card.x, card.y = column, labels[leaf].y
    edges = {}
    for branch in branches:
        node_id, label = branch.node["id"], labels[branch.node["id"]]
        parent = label if branch.parent is None else labels[branch.parent]
        bend = parent.right + _STEM if fans else parent.x + _LEAST_INDENT / 2
        end = column if node_id in cards else label.x
        edges[node_id] = [(parent.x + _LEAST_INDENT / 2, parent.y), (bend, parent.y), (bend, label.y), (end, label.y)]
    return Layout(labels, cards, edges, column + CARD_WIDTH + MARGIN, height - _GAP + MARGIN)


def _labels(branches: list[Branch], root: list[Line], width: float) -> dict[int, Box]:
    labels = {}
    for branch in branches:
        lines = edge_lines(branch.condition, width) if branch.condition else root
        widest = max(line.width for line in lines)
        labels[branch.node["id"]] = Box(lines, widest + 2 * PADDING, len(lines) * LINE_HEIGHT + PADDING)
    return labels


def _fan_out(branches: list[Branch], labels: dict[int, Box], cards: dict[int, Box]) -> float:
    """Stack the leaves, and put each split midway between its two sides."""
    bottom = _stack([(labels[leaf], card) for leaf, card in cards.items()])
    for node in (branch.node for branch in reversed(branches) if "split" in branch.node):
        labels[node["id"]].y = (labels[node["left"]].y + labels[node["right"]].y) / 2
    return bottom


def _hang(branches: list[Branch], labels: dict[int, Box], cards: dict[int, Box]) -> float:
    """Give each edge a row of its own, indented by its depth."""
    indent = min(max(_OUTLINE_INDENTS / max(branch.depth for branch in branches), _LEAST_INDENT), _MOST_INDENT)
    for branch in branches:
        labels[branch.node["id"]].x = MARGIN + branch.depth * indent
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
