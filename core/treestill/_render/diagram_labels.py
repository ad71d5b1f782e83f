"""The words on the diagram's edges and leaves, cut to fit their boxes."""

from dataclasses import dataclass

from treestill._base.wording import counted, percent
from treestill._render.branches import RuleCondition, admits_no_value, routes
from treestill._render.effects import leading_terms
from treestill._render.formulas import leading_score, output_parts, scale_words, share_of_rows, term_words
from treestill._render.metrics import leaf_fidelity_words
from treestill._render.points import Points
from treestill._render.spelling import signed, visible
from treestill._render.svg import INK, MUTED, ORANGE
from treestill._render.widths import shortened, text_width, wrapped
from treestill._report.shapes import LeafReport
from treestill._tree.conditions import exact_number, level_set
from treestill._tree.document import Node
from treestill._tree.explanation import mean_output
from treestill._tree.frozen import FrozenTree

SIZE = 12
CARD_TEXT_WIDTH, VALUES_COLUMN = 350, 120
_MOST_TABLES, _POINT_DIGITS = 12, 3
_BOLD_WIDENING = 1.15
_MOST_TERMS, _MOST_OUTPUTS, _MOST_LEVEL_LINES = 3, 3, 2


@dataclass(frozen=True)
class Line:
    text: str
    colour: str = INK
    bold: bool = False
    values: str = ""  # with `points`, the other two columns of a table
    points: str = ""

    @property
    def width(self) -> float:
        return text_width(self.text, SIZE) * (_BOLD_WIDENING if self.bold else 1)


def edge_lines(condition: RuleCondition, width: float) -> list[Line]:
    """Word one edge. Names and lists of levels may be cut short, but never a threshold."""
    name, others = _fitted(condition["feature"], width), " or ".join(routes(condition))
    if admits_no_value(condition):
        return [*map(Line, wrapped([name, f"is {others or 'impossible'}"], width, SIZE))]
    if condition["levels"] is not None:
        test = _level_lines(condition["levels"], width)
    elif condition["at_most"] is not None:
        test = [f"≤ {exact_number(condition['at_most'])}"]
    else:
        test = ["is given" if condition["above"] is None else f"> {exact_number(condition['above'])}"]
    lines = [*map(Line, wrapped([name, *test], width, SIZE))]
    return [*lines, Line(f"or {others}", MUTED)] if others else lines


def card_lines(tree: FrozenTree, node: Node, fidelity: LeafReport | None, points: Points | None) -> list[Line]:
    """Word one leaf: its share of rows, mean output, fidelity, and its points or leading terms."""
    heading = f"Leaf {node['id']} · {percent(share_of_rows(tree, node))} of rows ({node['n']:,})"
    parts = output_parts(tree, mean_output(tree, node))
    means = [f"{_fitted(name, 190)} {value}" for name, value in parts[:_MOST_OUTPUTS]]
    means += [f"{len(parts) - _MOST_OUTPUTS} more"] * (len(parts) > _MOST_OUTPUTS)
    lines = [Line(heading, bold=True), *map(Line, wrapped(["Mean", *_listed(means)], CARD_TEXT_WIDTH, SIZE))]
    if fidelity:
        held_out = fidelity["holdout"]
        words = f"{'Held out' if held_out else 'Fitting rows'}: {leaf_fidelity_words(held_out or fidelity['train'])}"
        words = f"Weak leaf. {words}" if fidelity["weak"] else words
        lines += [
            Line(text, ORANGE if fidelity["weak"] else INK) for text in wrapped(words.split(), CARD_TEXT_WIDTH, SIZE)
        ]
    return lines + model_lines(tree, node, points)


def model_lines(tree: FrozenTree, node: Node, points: Points | None) -> list[Line]:
    """Word what a node adds to the answer: a leaf's points or leading terms, or the points that a split shares."""
    if points is None:
        return [Line(text, MUTED) for text in _term_lines(tree, node)] if "leaf" in node else []
    lines = _points_lines(tree, node, points)
    if "leaf" in node or node["id"] not in points.own:
        return lines
    heading = "Added for every row below" if node["id"] else "Every row starts with these points"
    return [Line(heading, bold=True), *(lines or [Line("They are for other classes or outputs", MUTED)])]


def _points_lines(tree: FrozenTree, node: Node, points: Points) -> list[Line]:
    # One score for the whole picture, so that the points along a path add up.
    score = leading_score(tree, mean_output(tree, tree.nodes[0]))
    tables, lines = points.tables(node["id"], score, brief=True), []
    if "leaf" in node:
        lines.append(Line("Base", MUTED, points=signed(points.base(node["id"], score), _POINT_DIGITS)))
    for table in tables[:_MOST_TABLES]:
        for index, band in enumerate(table.bands):
            name, words = "" if index else _fitted(table.feature, VALUES_COLUMN - 6), band.points(_POINT_DIGITS)
            room = CARD_TEXT_WIDTH - VALUES_COLUMN - text_width(words, SIZE) - 8
            pieces = wrapped(band.values.split(" "), room, SIZE)
            pieces[_MOST_LEVEL_LINES - 1 :] = [" ".join(pieces[_MOST_LEVEL_LINES - 1 :])]
            first, *rest = (_fitted(piece, room) for piece in pieces if piece)
            lines += [Line(name, values=first, points=words), *(Line("", values=piece) for piece in rest)]
    if left_out := len(tables[_MOST_TABLES:]):
        lines.append(Line(f"and {counted(left_out, 'weaker feature')}", MUTED))
    if lines and (node["id"] == 0 or len(node["mean_score"]) > 1):
        scale = (
            "the output" if tree.task == "regression" and tree.document["link"] != "log" else scale_words(tree, score)
        )
        lines.insert(0, Line(_fitted(f"Points add up to {scale}", CARD_TEXT_WIDTH), MUTED))
    return lines


def _term_lines(tree: FrozenTree, node: Node) -> list[str]:
    score = leading_score(tree, mean_output(tree, node))
    terms = leading_terms(tree, node["id"], score)[:_MOST_TERMS]
    if not terms:
        return [] if node["leaf"]["terms"] else ["The same output for every row"]
    in_all = sum(bool(term["coef"][score]) for term in node["leaf"]["terms"])
    count = f"Leading {len(terms)} of {in_all} terms" if in_all > len(terms) else counted(in_all, "term")
    scale = "" if tree.task == "regression" else f" in {scale_words(tree, score)}"
    lines = [_fitted(f"{count}{scale}:", CARD_TEXT_WIDTH)]
    for term in terms:
        coef = f"{signed(term['coef'][score], 3)} × "
        room = CARD_TEXT_WIDTH - text_width(coef, SIZE)
        if term["basis"] == "in":
            name = _fitted(term["feature"], room / 2)
            lines.append(f"{coef}[{name} {_level_lines(term['levels'], room - text_width(f'[{name} ]', SIZE), 1)[0]}]")
        else:
            frame = term_words(term, "x")
            lines.append(coef + term_words(term, _fitted(term["feature"], max(room - text_width(frame, SIZE), 40))))
    return lines


def _level_lines(levels: list[str], width: float, most_lines: int = _MOST_LEVEL_LINES) -> list[str]:
    """List as many levels as fit, and count the rest."""
    names = [_fitted(level_set([level])[1:-1], width - text_width("in {},", SIZE)) for level in levels[:20]]
    for count in range(len(names), 0, -1):
        pieces = _listed(names[:count] + [f"+{len(levels) - count} more"] * (count < len(levels)))
        pieces[0] = f"in {{{pieces[0]}"
        pieces[-1] += "}"
        if len(lines := wrapped(pieces, width, SIZE)) <= most_lines:
            return lines
    return [f"in {counted(len(levels), 'level')}"]


def _listed(pieces: list[str]) -> list[str]:
    return [*(f"{piece}," for piece in pieces[:-1]), pieces[-1]]


def _fitted(text: str, width: float) -> str:
    return shortened(visible(text), width, SIZE)
