"""An explanation as terminal text."""

import json
from collections.abc import Iterator

from treestill._base import counted
from treestill._evidence import standing_words
from treestill._explain import attribution_figures, counterfactual_words, review_words, was_searched
from treestill._render import leaf_fidelity_words, rounded, score_names, signed, value_words, visible
from treestill._tree import Answer, FrozenTree
from treestill_service._cli.printing import table_text, wrapped
from treestill_service._explanations.shapes import Explanation

_MOST_CONTRIBUTIONS = 10


def explanation_text(explanation: Explanation, tree: FrozenTree | None) -> str:
    """The tree, if it is at hand, names the classes and the scores."""
    black_box, fidelity, interval = explanation["black_box"], explanation["leaf_fidelity"], explanation["interval"]
    facts = {
        "Prediction id": explanation["prediction_id"],
        "Stored": " by ".join(filter(None, (explanation["created_at"], explanation["created_by"]))),
        "Standing": "version_standing" in explanation and standing_words(explanation["version_standing"]),
        "Retrospective": explanation.get("as_of") and f"made afterwards, as of {explanation['as_of']}",
        "Row": ", ".join(
            f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in explanation["instance"].items()
        ),
        "Black box": "no answer" if black_box is None else _answer_words(black_box, tree),
        "Production": explanation["production"] and _answer_words(explanation["production"], tree),
        "Tree": _answer_words(explanation["surrogate"], tree),
        "Agrees": {True: "yes", False: "NO", None: "not checked"}[explanation["agrees"]],
        "90% interval": interval
        and _per_output([f"{rounded(low)} to {rounded(high)}" for low, high in interval], tree),
        f"Leaf {explanation['leaf']}": explanation["rule"],
        "Leaf fidelity": fidelity and leaf_fidelity_words(fidelity),
    }
    subject = "" if explanation["reasons_for"] is None else f" for '{visible(explanation['reasons_for'])}'"
    lines = [
        f"Explanation {explanation['id']} of {explanation['model']}, version {explanation['version']}",
        *(wrapped(str(fact), f"{name + ':':15}") for name, fact in facts.items() if fact),
        "",
        f"Reasons{subject}:",
        *(wrapped(reason, f"  {number}. ") for number, reason in enumerate(explanation["reasons"], 1)),
        *_code_lines(explanation),
        *_counterfactual_lines(explanation, tree),
        "",
        *(
            _attribution_lines(explanation, tree)
            if explanation.get("attributions")
            else [_contributions_text(explanation, tree)]
        ),
        *(wrapped(warning, "Warning: ") for warning in explanation["warnings"]),
    ]
    return "\n".join(lines)


def _contributions_text(explanation: Explanation, tree: FrozenTree | None) -> str:
    contributions = explanation["contributions"]
    shown, rest = contributions[:_MOST_CONTRIBUTIONS], contributions[_MOST_CONTRIBUTIONS:]
    effects = [(entry["feature"], value_words(entry["value"]), entry["effect"]) for entry in shown]
    if rest:
        total = [sum(column) for column in zip(*(entry["effect"] for entry in rest), strict=True)]
        effects.append((f"({counted(len(rest), 'other')})", "", total))
    rows = [
        ("(baseline)", "", *map(signed, explanation["baseline"])),
        *((name, value, *map(signed, effect)) for name, value, effect in effects),
        ("(score)", "", *map(signed, explanation["score"])),
    ]
    scores = score_names(tree) if tree else [f"score {index + 1}" for index in range(len(explanation["score"]))]
    return table_text(("Feature", "Value", *(f"Effect on {score}" for score in scores)), rows)


def _answer_words(answer: Answer, tree: FrozenTree | None) -> str:
    output = _per_output(list(map(rounded, answer["output"])), tree)
    return output if answer["label"] is None else f"{answer['label']} ({output})"


def _per_output(texts: list[str], tree: FrozenTree | None) -> str:
    if tree is None or len(texts) == 1:
        return ", ".join(texts)
    names = tree.classes or tree.document["outputs"]
    return ", ".join(f"{name}: {text}" for name, text in zip(names, texts, strict=True))


def _attribution_lines(explanation: Explanation, tree: FrozenTree | None) -> Iterator[str]:
    for column in attribution_figures(explanation, tree, _MOST_CONTRIBUTIONS):
        rows = [
            (f"({column.background})", "", rounded(column.baseline), ""),
            *(
                (name, value, signed(effect, 3), f"± {rounded(margin, 2)}")
                for name, value, effect, margin in column.effects
            ),
            ("(this row)", "", rounded(column.total), ""),
        ]
        yield table_text(("Feature", "Value", f"Effect on {column.unit}", "95% margin"), rows)
    yield f"These are the black box's Shapley values, from {column.source}."


def _code_lines(explanation: Explanation) -> Iterator[str]:
    if explanation.get("reason_codes_sha256"):
        yield "\nReason codes:"
        for code in explanation["reason_codes"]:
            doubt = "" if code["certain"] else " (its rank is uncertain)"
            yield wrapped(f"{code['code']}: {code['text']}{doubt}", f"  {code['rank']}. ")
    if explanation.get("needs_review"):
        yield wrapped(review_words(explanation), "NEEDS REVIEW: ")


def _counterfactual_lines(explanation: Explanation, tree: FrozenTree | None) -> Iterator[str]:
    if was_searched(explanation):
        offers = explanation.get("counterfactuals") or ()
        yield "\nWhat would change the answer:" + ("" if offers else " nothing that was allowed to change.")
        for number, offer in enumerate(offers, 1):
            words = f"Change {counterfactual_words(offer)}: {_answer_words(offer['black_box'], tree)}."
            yield wrapped(words, f"  {number}. ")
