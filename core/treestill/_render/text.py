"""The tree as an indented scorecard. Its own characters are ASCII, so that any terminal or log can take it."""

from collections.abc import Iterator
from textwrap import wrap

from treestill._base.wording import counted, percent
from treestill._render.branches import SIDES, branches, condition_words, side_condition
from treestill._render.formulas import (
    TASK_WORDS,
    link_words,
    output_parts,
    preparation,
    score_names,
    share_of_rows,
    term_words,
    terms_by_feature,
)
from treestill._render.points import HOW_TO_ADD, Points
from treestill._render.spelling import quoted, rounded, signed, visible
from treestill._render.widths import terminal_width
from treestill._tree.document import Leaf, Node
from treestill._tree.explanation import mean_output
from treestill._tree.frozen import FrozenTree

_DIGITS = 5
_WIDEST_ALIGNED, _WIDEST_NOTE = 44, 110
_ROUNDING = "Thresholds and knots are exact. Other numbers are rounded; the rules have every digit."


def tree_text(tree: FrozenTree) -> str:
    """Print each branch's condition, and under it the node's own points or else the leaf's model."""
    points, lines = Points.of(tree), [tree_headline(tree), link_words(tree)]
    lines += [*wrap(HOW_TO_ADD, _WIDEST_NOTE), _ROUNDING, "", "All rows"] if points else [_ROUNDING, ""]
    for branch in branches(tree).values():
        depth, leaf = branch.depth + 1 if points else branch.depth, branch.node.get("leaf")
        if branch.condition is not None:
            lines.append("|   " * (depth - 1) + condition_words(branch.condition))
        card = [leaf_headline(tree, branch.node)] if leaf else []
        if points:
            card += _points_tables(tree, points, branch.node)
        elif leaf:
            card += [f"  {row}" for row in (_stump_table if leaf.get("stumps") else _term_table)(tree, leaf)]
        lines += ["|   " * depth + line for line in card]
    return "\n".join(lines)


def _points_tables(tree: FrozenTree, points: Points, node: Node) -> Iterator[str]:
    """Each score has a table of its own."""
    for score, name in enumerate(names := score_names(tree)):
        rows = [("base", "", signed(points.base(node["id"], score), _DIGITS), "")] if "leaf" in node else []
        for table in points.tables(node["id"], score):
            for index, band in enumerate(table.bands):
                rate = f"({signed(band.rate, _DIGITS)} for each 1)" if band.rate else ""
                rows.append(("" if index else quoted(table.feature), band.values, band.points(_DIGITS), rate))
        if rows and (len(names) > 1 or node["id"] == 0):
            yield f"Points for {name}"
        widths = [min(max(map(terminal_width, column)), _WIDEST_ALIGNED) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = (cell + " " * (width - terminal_width(cell)) for cell, width in zip(row, widths, strict=True))
            yield f"  {'  '.join(cells).rstrip()}"


def tree_headline(tree: FrozenTree) -> str:
    leaves, rows = counted(tree.n_leaves, "leaf", "leaves"), counted(tree.nodes[0]["n"], "row")
    return f"Tree for {TASK_WORDS[tree.task]}: {leaves}, fitted by {visible(tree.document['algorithm'])} on {rows}."


def leaf_headline(tree: FrozenTree, node: Node) -> str:
    means = ", ".join(f"{visible(name)} {value}" for name, value in output_parts(tree, mean_output(tree, node)))
    return f"Leaf {node['id']}: {counted(node['n'], 'row')} ({percent(share_of_rows(tree, node))}), mean {means}"


def _term_table(tree: FrozenTree, leaf: Leaf) -> list[str]:
    if not leaf["terms"] and tree.document["link"] in ("identity", "probability"):
        return []  # The headline's mean is the whole model.
    notes = preparation(leaf, lambda number: rounded(number, _DIGITS))
    rows = [(score_names(tree), "=", ""), ([rounded(value, _DIGITS) for value in leaf["intercept"]], "", "")]
    for name, terms in terms_by_feature(leaf).items():
        for term in terms:
            coefs = [signed(coef, _DIGITS) for coef in term["coef"]]
            rows.append((coefs, f"* {term_words(term)}", notes.pop(name, "")))
    return _aligned(rows)


def _stump_table(tree: FrozenTree, leaf: Leaf) -> list[str]:
    stumps = leaf["stumps"]
    width = len(stumps[0]["left"]["output"])
    names = score_names(tree)
    rows = [(names if len(names) == width else [""] * width, f"= the mean of {counted(len(stumps), 'stump')}", "")]
    for stump in stumps:
        tests = f"if {condition_words(side_condition(tree, stump['split'], 'left'))}", "  otherwise"
        for side, test in zip(SIDES, tests, strict=True):
            rows.append(([rounded(value, _DIGITS) for value in stump[side]["output"]], test, ""))
    return _aligned(rows)


def _aligned(rows: list[tuple[list[str], str, str]]) -> list[str]:
    """Lay out rows of numbers, words and a note."""
    widths = [max(map(terminal_width, column)) for column in zip(*(numbers for numbers, _, _ in rows), strict=True)]
    words_width = min(max((terminal_width(words) for _, words, note in rows if note), default=0), _WIDEST_ALIGNED)
    lines = []
    for numbers, words, note in rows:
        cells = (" " * (width - terminal_width(cell)) + cell for cell, width in zip(numbers, widths, strict=True))
        remark = f"{' ' * (words_width - terminal_width(words))}   ({note})" if note else ""
        lines.append(f"{'  '.join(cells)} {words}{remark}".rstrip())
    return lines
