"""Format 1 of an explanation, whose reasons are the tree's. It is released: no word or number of it may change."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from treestill._explain.comparing import Comparer
from treestill._explain.reasons import MOST_REASONS, Reasoner, brief
from treestill._explain.shapes import ExplanationBody, Production, Trust, doubt_of, leaf_fidelity
from treestill._tree.document import Label
from treestill._tree.explanation import Answer
from treestill._tree.frozen import FrozenTree

_DISAGREEMENT = "The tree disagrees with the black box on this row, so its reasons may not be the model's"


class Format1:
    """Explains rows from a stored tree and its report alone. Plain Python, and safe to share between threads."""

    _POOR = "This tree's fidelity is poor: do not rely on its explanations. Its fidelity report says why."

    def __init__(self, tree: FrozenTree, report: Trust) -> None:
        self._tree = tree
        self._is_classifier = tree.classes is not None
        self._spread = report["spread"]
        self._floors = [0.0 if holds else -math.inf for holds in report.get("never_negative", ())]
        self._tolerance = report["tolerance"] or []
        self._reasoner = Reasoner(tree, self._spread)
        self._leaves = {leaf["leaf"]: leaf for leaf in report["leaves"]}
        self._fidelities = {number: leaf_fidelity(leaf) for number, leaf in self._leaves.items()}
        trials = report["reasons"]["by_feature"] if report["reasons"] else []
        self._doubts = {trial["feature"]: doubt_of(trial) for trial in trials if trial["doubtful"]}
        self._comparer = Comparer(tree, report)
        self._is_poor = report["verdict"]["grade"] == "poor"

    def explain(
        self,
        row: Mapping[str, Any],
        black_box: Sequence[float] | None = None,
        *,
        failure: str | None = None,
        reasons_for: Label | None = None,
        production: float | Sequence[float] | None = None,
        warnings: Iterable[str] = (),
    ) -> ExplanationBody:
        """Explain a typed row. `black_box` is the model's output for it, or `failure` says why there is none."""
        body, failure = self._account(row, black_box, failure, production)
        answer, surrogate = body["black_box"], body["surrogate"]
        subject = (answer or surrogate)["label"] if reasons_for is None else self._reasoner.resolve(reasons_for)
        opening = (
            [f"{_DISAGREEMENT}: {self._gap_in_words(surrogate, answer)}."] if answer and not body["agrees"] else []
        )
        reasons = self._reasoner.rank(body, subject)[: MOST_REASONS - len(opening)]
        sentences = [self._reasoner.sentence(reason) for reason in reasons] or [self._reasoner.no_reason(subject)]

        doubts = [self._doubts[reason.feature] for reason in reasons if reason.feature in self._doubts]
        body["warnings"] = [*warnings, *body["warnings"], *doubts, *self._cautions(body, failure)]
        body["reasons"], body["reasons_for"] = opening + sentences, subject
        body["reason_features"] = [reason.feature for reason in reasons]
        return body

    def _account(
        self,
        row: Mapping[str, Any],
        black_box: Sequence[float] | None,
        failure: str | None,
        production: float | Sequence[float] | None,
    ) -> tuple[ExplanationBody, str | None]:
        """Return all but the reasons and the cautions, and why the black box's answer is absent."""
        [own] = self._tree.explain([row])
        leaf, fidelity, surrogate = self._leaves[own["leaf"]], self._fidelities[own["leaf"]], own["surrogate"]
        if black_box is not None and not all(map(math.isfinite, black_box)):
            black_box, failure = None, "It cannot take this row, or its output for it is not finite."
        answer = None if black_box is None else self._answer(black_box)
        body: ExplanationBody = {
            "format": 1,
            **own,
            "black_box": answer,
            "agrees": None if answer is None else self._agree(surrogate, answer),
            "interval": self._interval(surrogate["output"], leaf["radius"]),
            "leaf_fidelity": fidelity and fidelity.copy(),
            "reasons": [],
            "reasons_for": None,
            "reason_features": [],
            "production": None if production is None else self._production(production, answer),
        }
        return body, failure

    def _answer(self, output: Sequence[float]) -> Answer:
        return {"output": [float(value) for value in output], "label": self._tree.label(output)}

    def _agree(self, surrogate: Answer, black_box: Answer) -> bool:
        if self._is_classifier:
            return surrogate["label"] == black_box["label"]
        return self._first_gap(surrogate, black_box) is None

    def _first_gap(self, surrogate: Answer, black_box: Answer) -> int | None:
        outputs = zip(surrogate["output"], black_box["output"], self._tolerance, strict=True)
        return next((index for index, (own, true, limit) in enumerate(outputs) if abs(own - true) > limit), None)

    def _gap_in_words(self, surrogate: Answer, black_box: Answer) -> str:
        if self._is_classifier:
            return f"the tree says '{surrogate['label']}' and the black box '{black_box['label']}'"
        index = self._first_gap(surrogate, black_box) or 0
        own, true = surrogate["output"][index], black_box["output"][index]
        name = f" for '{self._tree.document['outputs'][index]}'" if len(self._spread) > 1 else ""
        return f"the tree gives {own:.6g}{name} and the black box {true:.6g}, {brief(abs(own - true))} apart"

    def _interval(self, output: list[float], radius: list[float] | None) -> list[list[float]] | None:
        if radius is None:
            return None
        low, high = (0.0, 1.0) if self._is_classifier else (-math.inf, math.inf)
        ends = zip(output, radius, self._floors or [low] * len(output), strict=True)
        return [[max(mid - gap, floor), min(max(mid + gap, floor), high)] for mid, gap, floor in ends]

    def _production(self, given: float | Sequence[float], black_box: Answer | None) -> Production:
        output = self._comparer.production_output(given)
        matches = None if black_box is None else self._comparer.same_output(black_box["output"], output)
        return {**self._answer(output), "matches": matches}

    def _cautions(self, body: ExplanationBody, failure: str | None) -> Iterable[str]:
        leaf, production = self._leaves[body["leaf"]], body["production"]
        if failure is not None:
            yield f"The black box gave no answer, so nothing here was checked against it. {failure}"
        if production is not None and production["matches"] is False:
            yield (
                "The score that production gave is not the one that this version's model file gives. "
                "Production may have run another model, or on other inputs: this explains the file's answer."
            )
        if leaf["weak"]:
            yield f"This row is in a weak leaf. {leaf['weak_reason']}"
        if self._is_poor:
            yield self._POOR
