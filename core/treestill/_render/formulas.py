"""A node's model in words: its terms and formulas, the scale of their scores, and the outputs that those give."""

import json
from collections.abc import Callable

from treestill._base.wording import percent
from treestill._render.spelling import quoted, rounded, visible
from treestill._tree.conditions import exact_number, level_set
from treestill._tree.document import Leaf, Node, Term
from treestill._tree.frozen import FrozenTree

NOTATION = "[test] is 1 if the test holds and otherwise 0. A level is unseen if the reference rows did not have it."
TASK_WORDS = {
    "regression": "regression",
    "multi_output": "multi-output regression",
    "binary": "binary classification",
    "multiclass": "multiclass classification",
}
_LINK_WORDS = {
    "identity": "A formula gives the output itself, in the model's own units.",
    "log": "A formula gives the logarithm of the output, so the output is exp(formula).",
    "logistic": "A formula gives the log-odds of {second}, whose probability is 1 / (1 + exp(-log_odds)).",
    "softmax": "Each class has a score. Its probability is exp(score) divided by the sum of exp(score) of all classes.",
    "probability": (
        "Each class has a score on the probability scale. A negative score counts as 0, and the scores are then "
        "divided by their sum (equal shares if all are 0)."
    ),
}


def term_words(term: Term, name: str | None = None) -> str:
    """Print the function that a coefficient multiplies. Knots are exact."""
    name, knot = name or quoted(term["feature"]), term.get("knot", 0.0)
    match term["basis"]:
        case "linear":
            return name
        case "square":
            return f"{name}^2"
        case "above":
            return f"max({name} {'+' if knot < 0 else '-'} {exact_number(abs(knot))}, 0)"
        case "below":
            return f"max({exact_number(knot)} - {name}, 0)"
        case "step":
            return f"[{name} > {exact_number(knot)}]"
        case "in":
            return f"[{name} in {visible(level_set(term['levels']))}]"
        case _:
            return f"[{name} is missing]"


def formula_parts(leaf: Leaf, score: int) -> list[str]:
    """Return one score's intercept and signed terms, with no digit lost."""
    terms = ((term["coef"][score], term_words(term)) for term in leaf["terms"])
    products = (f"{'-' if coef < 0 else '+'} {exact_number(abs(coef))} * {words}" for coef, words in terms if coef)
    return [exact_number(leaf["intercept"][score]), *products]


def terms_by_feature(leaf: Leaf) -> dict[str, list[Term]]:
    grouped: dict[str, list[Term]] = {}
    for term in leaf["terms"]:
        grouped.setdefault(term["feature"], []).append(term)
    return grouped


def preparation(leaf: Leaf, spell: Callable[[float], str] = exact_number) -> dict[str, str]:
    """For each number that the formulas use, say what stands in when it is missing and where it is clamped."""
    words = {}
    for name, terms in terms_by_feature(leaf).items():
        if any(term["basis"] not in ("in", "missing") for term in terms):
            words[name] = f"{spell(leaf['fill'][name])} if missing"
            if bounds := leaf.get("bounds", {}).get(name):
                words[name] += f", kept within {spell(bounds[0])} to {spell(bounds[1])}"
    return words


def score_names(tree: FrozenTree) -> list[str]:
    """Name each score as the left-hand side of its formula."""
    link = tree.document["link"]
    if link == "identity":
        return [quoted(name) for name in tree.document["outputs"]]
    if link == "log":
        return [f"log({quoted(name)})" for name in tree.document["outputs"]]
    classes = [quoted(label) for label in tree.classes or ()]
    return [f"log_odds({classes[1]})"] if link == "logistic" else [f"score({label})" for label in classes]


def scale_words(tree: FrozenTree, score: int) -> str:
    """Name one score's scale, as for an axis."""
    link = tree.document["link"]
    if link in ("identity", "log"):
        return f"{'log of ' * (link == 'log')}output “{tree.document['outputs'][score]}”"
    classes = tree.classes or []
    if link == "logistic":
        return f"log-odds of “{classes[1]}”"
    return f"{'softmax' if link == 'softmax' else 'probability'} score of “{classes[score]}”"


def link_words(tree: FrozenTree) -> str:
    """Say how to get from the formulas to the outputs, and from there to a class."""
    words, classes = _LINK_WORDS[tree.document["link"]], tree.classes
    if classes is None:
        return words
    if tree.cutoff is None:
        return f"{words} The class with the highest probability is chosen."
    first, second = (visible(json.dumps(label, ensure_ascii=False)) for label in classes)
    choice = f"The class is {second} if its probability is above {exact_number(tree.cutoff)}, otherwise {first}."
    return f"{words.format(second=second)} {choice}"


def share_of_rows(tree: FrozenTree, node: Node) -> float:
    return node["n"] / max(tree.nodes[0]["n"], 1)


def output_parts(tree: FrozenTree, output: list[float]) -> list[tuple[str, str]]:
    """Return (name, value) pairs: a binary model's second class, or classes from the likeliest, or every output."""
    classes = tree.classes
    if tree.task == "regression":
        return [("output", rounded(output[0]))]  # Exporters name a lone output "variable" or the like.
    if classes is None:
        return [(str(name), rounded(value)) for name, value in zip(tree.document["outputs"], output, strict=True)]
    order = [1] if tree.task == "binary" else sorted(range(len(output)), key=lambda index: -output[index])
    return [(f"P({classes[index]})", percent(output[index])) for index in order]


def leading_score(tree: FrozenTree, output: list[float]) -> int:
    """Return the score to show when there is room for one: the likeliest class's, if there are many."""
    if tree.task == "multiclass":
        return max(range(len(output)), key=output.__getitem__)
    return int(tree.task == "binary" and tree.document["link"] != "logistic")
