"""The tree as a flat table of leaves, from which its predictions can be worked out by hand."""

import copy

from typing_extensions import TypedDict

from treestill._render.branches import RuleCondition, branches, condition_parts, condition_words, leaf_conditions
from treestill._render.formulas import NOTATION, formula_parts, link_words, preparation, score_names, share_of_rows
from treestill._render.spelling import quoted, visible
from treestill._render.spreadsheet import write_csv
from treestill._render.stamp import Stamp
from treestill._render.text import leaf_headline, tree_headline
from treestill._tree.conditions import EVERY_ROW
from treestill._tree.document import Leaf, Link, Term
from treestill._tree.explanation import mean_output
from treestill._tree.frozen import FrozenTree
from treestill._tree.sharing import own_terms


class Rule(TypedDict):
    """One leaf. `rule` puts `conditions` into words, and `formulas` put `intercept` and `terms`, one per score.

    A missing number is replaced from `fill`, then clamped to `bounds`. `link` turns the scores into outputs.
    """

    leaf: int
    n: int
    share: float
    mean_output: list[float]
    rule: str
    conditions: list[RuleCondition]
    formulas: list[str]
    intercept: list[float]
    terms: list[Term]
    fill: dict[str, float]
    bounds: dict[str, list[float]]
    link: Link
    link_in_words: str


def rules(tree: FrozenTree) -> list[Rule]:
    """Return one rule per leaf, from left to right. Every row meets exactly one."""
    return [_rule(tree, leaf) for leaf in tree.conditions]


def rules_text(tree: FrozenTree, stamp: Stamp | None = None) -> str:
    """Return the rules as plain text, with no digit lost. What several leaves share is given once, as a part."""
    lines = [tree_headline(tree), link_words(tree), NOTATION]
    weak = stamp.weak_leaves if stamp else {}
    if stamp:
        lines += [f"Model {'. '.join(stamp.lines())}.", f"Weak leaves: {', '.join(map(str, weak)) or 'none found'}."]
    own, names = own_terms(tree.nodes), score_names(tree)
    for node_id, branch in branches(tree).items():
        is_leaf = "leaf" in branch.node
        if not is_leaf and node_id not in own:
            continue
        leaf: Leaf = own.get(node_id) or {**branch.node["leaf"], "terms": []}
        tests = [condition_words(condition) for condition in branch.reaching]
        heading = leaf_headline(tree, branch.node) if is_leaf else f"Part {node_id}, shared by the leaves below"
        lines += ["", heading]
        lines += _block("if", "and", tests) if tests else _block("for", "", [EVERY_ROW])
        for score, name in enumerate(names):
            intercept, *products = formula_parts(leaf, score)
            parts = [f"+ part {holder} of {name}" for holder in branch.path[:-1] if is_leaf and holder in own]
            start = f"{name} = {intercept}" if is_leaf else f"part {node_id} of {name} = 0"
            lines += _block("then", "", [start, *(f"  {product}" for product in [*parts, *products])])
        lines += _block("where", "", _prepared(leaf))
        if node_id in weak:
            lines += _block("weak", "", [visible(weak[node_id])])
    return "\n".join(lines) + "\n"


def rules_csv(tree: FrozenTree, stamp: Stamp | None = None) -> str:
    """Return the rules as CSV: one row per leaf, with a mean column per output and a formula column per score."""
    names = score_names(tree)
    means = [f"mean {output}" for output in tree.document["outputs"]]
    formulas = ["formula"] if len(names) == 1 else [f"formula {name}" for name in names]
    table: list[list[object]] = [["leaf", "n", "share", "rule", *means, *formulas, "where", "link"]]
    for rule in rules(tree):
        start = [rule["leaf"], rule["n"], rule["share"], rule["rule"]]
        where = "; ".join(_prepared(tree.nodes[rule["leaf"]]["leaf"]))
        table.append([*start, *rule["mean_output"], *rule["formulas"], where, rule["link_in_words"]])
    if stamp:
        # These come last, for programs that count columns.
        table[0].extend(stamp.weakness(0) | stamp.fields())
        for row, leaf in zip(table[1:], tree.conditions, strict=True):
            row.extend((stamp.weakness(leaf) | stamp.fields()).values())
    return write_csv(table)


def _rule(tree: FrozenTree, leaf_id: int) -> Rule:
    node = tree.nodes[leaf_id]
    leaf, conditions = copy.deepcopy(node["leaf"]), leaf_conditions(tree, leaf_id)
    clauses = (f"({test} {others})" if others else test for test, others in map(condition_parts, conditions))
    names = score_names(tree)
    return {
        "leaf": leaf_id,
        "n": node["n"],
        "share": share_of_rows(tree, node),
        "mean_output": mean_output(tree, node),
        "rule": " and ".join(clauses) or EVERY_ROW,
        "conditions": conditions,
        "formulas": [f"{name} = {' '.join(formula_parts(leaf, score))}" for score, name in enumerate(names)],
        "intercept": leaf["intercept"],
        "terms": leaf["terms"],
        "fill": leaf.get("fill", {}),
        "bounds": leaf.get("bounds", {}),
        "link": tree.document["link"],
        "link_in_words": link_words(tree),
    }


def _prepared(leaf: Leaf) -> list[str]:
    return [f"{quoted(name)} is {words}" for name, words in preparation(leaf).items()]


def _block(first: str, later: str, lines: list[str]) -> list[str]:
    return [f"  {later if index else first:<6}{line}" for index, line in enumerate(lines)]
