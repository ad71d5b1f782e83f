"""Says what a tree's scores mean, and what a node's rows come to."""

import json

from treestill._base.wording import percent
from treestill._render.spelling import quoted, rounded, visible
from treestill._tree.conditions import exact_number
from treestill._tree.document import Node
from treestill._tree.frozen import FrozenTree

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
