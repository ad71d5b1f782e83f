"""Puts a stored explanation into words and pictures. Its figures come from the record alone."""

from collections.abc import Mapping
from typing import Any

from markupsafe import Markup

from treestill._explain import attribution_figures, counterfactual_words, review_words, was_searched
from treestill._render import leading_score, link_words, output_parts, rounded, scale_words, tree_figure, value_words
from treestill._tree import ALL_NUMBERS, FrozenTree, exact_number, level_set
from treestill_service._versions.catalogue import ServedVersion

_MOST_WATERFALLS = 6
_MOST_BARS = 12
_OPERATORS = {"<=": "≤", ">": ">", "in": "in", "not in": "not in"}


def answer_words(tree: FrozenTree | None, answer: Mapping[str, Any] | None) -> dict[str, str] | None:
    if answer is None:
        return None
    parts = output_words(tree, answer["output"])
    if (label := answer["label"]) is not None:
        return {"figure": f"Class {label}" if str(label).isdigit() else str(label), "detail": parts}
    if len(answer["output"]) == 1:
        return {"figure": rounded(answer["output"][0], 6), "detail": ""}
    return {"figure": f"{len(answer['output'])} outputs", "detail": parts}


def answers_of(tree: FrozenTree | None, explanation: Mapping[str, Any]) -> dict[str, dict[str, str] | None]:
    return {who: answer_words(tree, explanation[who]) for who in ("black_box", "production", "surrogate")}


def output_words(tree: FrozenTree | None, output: list[float]) -> str:
    if tree is None or tree.task == "regression":
        return ", ".join(map(rounded, output))
    parts = [f"{name} =\N{NO-BREAK SPACE}{figure}" for name, figure in output_parts(tree, output)]
    return ", ".join(parts[:3]) + (", …" if parts[3:] else "")


def explanation_view(explanation: Mapping[str, Any], served: ServedVersion | None) -> dict[str, Any]:
    """Pass this to `draw`. A withdrawn version has no tree, and so no pictures and no names for its outputs."""
    tree = served.tree if served else None
    scores = range(len(explanation["score"]))
    view: dict[str, Any] = {
        "answers": answers_of(tree, explanation),
        "outputs": tree.document["outputs"] if tree else None,
        "path": [_test_row(tree, step, step["mean_output"]) for step in explanation["path"]],
        "stumps": [_test_row(tree, stump, stump["output"]) for stump in explanation.get("stumps", ())],
        "scales": [scale_words(tree, score) if tree else f"score {score + 1}" for score in scores],
        "row": _row(explanation, served),
        "figures": _bars(explanation, tree) if explanation.get("attributions") else None,
        "offers": [
            (counterfactual_words(offer), answer_words(tree, offer["black_box"]))
            for offer in explanation.get("counterfactuals") or ()
        ],
        "was_searched": was_searched(explanation),
        "review": review_words(explanation),
        "pictures": None,
    }
    if served is not None:
        if served.signature.reading == "labels" and explanation["black_box"]:
            view["answers"]["black_box"]["detail"] = "It gives a class and no probability, which counts as 100%."
        view["pictures"] = {
            "tree": Markup(tree_figure(served.tree, explanation["leaf"], served.report)),
            "waterfalls": _waterfalls(served.tree, explanation),
            "link_words": link_words(served.tree),
            "mirrored": len(scores) == 1 and explanation["reasons_for"] in (served.tree.classes or [])[:1],
            "has_rivals": served.tree.document["link"] == "softmax",
            "tolerance": served.report["tolerance"],
        }
    return view


def _bars(explanation: Mapping[str, Any], tree: FrozenTree | None) -> list[dict[str, Any]]:
    """Return each column of figures, with the span that its bars and their margins need."""
    bars = []
    for column in attribution_figures(explanation, tree, _MOST_BARS)[:_MOST_WATERFALLS]:
        low = min(0.0, *(figure.effect - figure.margin for figure in column.effects))
        high = max(0.0, *(figure.effect + figure.margin for figure in column.effects))
        bars.append({**column._asdict(), "low": low, "span": high - low or 1.0})
    return bars


def _test_row(tree: FrozenTree | None, test: Mapping[str, Any], output: list[float]) -> dict[str, Any]:
    if test["op"] == "is missing":
        condition = "is missing"
    elif test.get("threshold") == ALL_NUMBERS:
        condition = "is not missing"
    else:
        against = exact_number(test["threshold"]) if "threshold" in test else level_set(test["levels"])
        condition = f"{_OPERATORS[test['op']]} {against}"
    return {**test, "condition": condition, "mean": output_words(tree, output)}


def _row(explanation: Mapping[str, Any], served: ServedVersion | None) -> list[tuple[str, str]]:
    """Return the instance as it was sent, which may be a list in the order of the model's columns."""
    instance = explanation["instance"]
    if not isinstance(instance, Mapping):
        names = [column.name for column in served.signature.columns] if served else range(1, len(instance) + 1)
        instance = dict(zip(names, instance, strict=True))
    plain = (type(None), bool, float)
    return [
        (str(name), value_words(value) if isinstance(value, plain) else str(value)) for name, value in instance.items()
    ]


def _waterfalls(tree: FrozenTree, explanation: Mapping[str, Any]) -> list[tuple[str, Markup, Markup]]:
    """Draw the score that the reasons are about, or each output of a regressor that has several."""
    from treestill._render import waterfall_chart

    scores = [leading_score(tree, (explanation["black_box"] or explanation["surrogate"])["output"])]
    if tree.task == "multi_output":
        scores = list(range(len(explanation["score"])))[:_MOST_WATERFALLS]
    elif tree.classes and len(explanation["score"]) > 1 and explanation["reasons_for"] in tree.classes:
        scores = [tree.classes.index(explanation["reasons_for"])]

    def chart(score: int, narrow: bool) -> Markup:
        return Markup(waterfall_chart(tree, explanation, score, narrow=narrow))

    return [(scale_words(tree, score), chart(score, False), chart(score, True)) for score in scores]
