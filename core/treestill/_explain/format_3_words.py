"""Words the facts of format 3. Records hold facts and are worded when read, so once released no byte may change.

Nothing here rounds otherwise on another machine: it compares, formats, and does one operation at a time. A factor
takes an exponential, of which only the first few digits show.
"""

import math
from collections.abc import Iterator
from itertools import compress, repeat
from typing import Any, NamedTuple, cast

import numpy as np

from treestill._attribute.attributed import NONE, STANDINGS, Legend, MethodName, Review
from treestill._explain.codes import ReasonTable
from treestill._explain.facts import Facts
from treestill._explain.reasons import (
    DIRECTIONS,
    SURE_ERRORS,
    Reasoner,
    background_words,
    brief,
    spell_value,
    two_digits,
)
from treestill._explain.shapes import (
    Attributions,
    Effect,
    ExplanationBody,
    ReasonCode,
    ReviewCause,
    Trust,
    leaf_fidelity,
)
from treestill._tree.document import Label
from treestill._tree.encoding import level_of
from treestill._tree.frozen import FrozenTree

_ROUNDING_SPREADS = 1e-5
_LARGEST_LOG = 700.0
_METHODS: tuple[MethodName, ...] = ("proxy", "sampled", "exact")
_YES_OR_NO = (False, True, None)
_UNANSWERED = int(Review.UNANSWERED)
_ALL_WITHHELD = "The reasons for this answer may not be disclosed."
_WITHIN_MARGIN = " That is within its margin of error."
_TREES_REASONS = "The tree disagrees with the black box on this row, so its reasons may not be the model's"
_ONLY_SCORES = (
    "This version was distilled from scores in a table, with no model file. These reasons are the tree's, and were "
    "not checked against the model: they may credit a feature with the effect of one that goes with it."
)
_NO_SCORE = "Whether the tree agrees with the model on this row was not checked. Send the row's production score."
_BELOW_ZERO = (
    "The tree gives a negative output here, which the black box never did on the reference rows. If it cannot be "
    'negative, distil it again with link = "log".'
)
_CAUTIONS = {
    Review.UNANSWERED: "The black box gave no answer, so this row has no reasons. It cannot take the row, or its "
    "output for it is not finite.",
    Review.UNFAMILIAR: "This row is unlike those that the proxy was fitted to, and the black box did not correct its "
    "attributions. They are rough, as their errors say.",
    Review.UNACCOUNTED: "These attributions do not account for production's score, so do not rely on them or on "
    "their errors. Ask again with the black box.",
    Review.PRODUCTION_DIFFERS: "The score that production gave is not the one that this version's model file gives. "
    "Production may have run another model, or on other inputs: this explains the file's answer.",
}


class _Summary(NamedTuple):
    """What a letter needs of each row. `caveats` are the sentences that stand before, or in place of, its reasons."""

    subjects: list[Label | None]
    codes: list[list[ReasonCode]]
    caveats: list[list[str]]
    warnings: list[list[str]]
    causes: list[list[ReviewCause]]


class Wording:
    """For one version and one table of codes. It is shared between threads."""

    def __init__(self, tree: FrozenTree, report: Trust, legend: Legend | None, table: ReasonTable | None) -> None:
        self._tree, self._legend, self._table, self._classes = tree, legend, table, tree.classes
        self._reasoner, self._tolerance = Reasoner(tree, report["spread"]), report["tolerance"] or []
        self._subjects = [*self._reasoner.subjects, None]
        self._has_model_file = not report.get("score_columns")
        self._spread = np.array(report["spread"])
        self.units = np.array([1 / spread if spread else 0.0 for spread in report["spread"]])
        never_negative = report.get("never_negative") or [bool(self._classes)] * len(self._spread)
        self._floors = np.where(never_negative, 0.0, -math.inf)
        self._fidelities = {leaf["leaf"]: leaf_fidelity(leaf) for leaf in report["leaves"]}
        self._radii = {leaf["leaf"]: leaf["radius"] or [math.nan] * len(self._spread) for leaf in report["leaves"]}
        relied_on = "its path or its rule" if legend else "its explanations"
        poor = f"This tree's fidelity is poor: do not rely on {relied_on}. Its fidelity report says why."
        self._of_leaf = {
            leaf["leaf"]: [f"This row is in a weak leaf. {leaf['weak_reason']}"] * leaf["weak"]
            + [poor] * (report["verdict"]["grade"] == "poor")
            for leaf in report["leaves"]
        }

        groups = legend.groups if legend else []
        self._names = [group["name"] for group in groups]
        self._columns = [group["columns"] for group in groups]
        self._medians = [legend.medians.get(name) for name in self._names] if legend else []
        self._standings = [
            [*(f" ({standing}: the median is {spell_value(median)})" for standing in STANDINGS), ""]
            for median in self._medians
        ]
        self._others = background_words(legend.against if legend else None)
        outputs, self._is_factor = tree.document["outputs"], bool(legend and legend.scale != "output")
        self._moved = ["the prediction"] if len(outputs) == 1 else [f"'{name}'" for name in outputs]
        if self._classes:
            self._moved = [
                f"the {'odds' if self._is_factor else 'probability'} of '{label}'" for label in self._classes
            ]
        self._factor, self._unit = (100.0, " points") if self._classes and not self._is_factor else (1.0, "")
        self.worded_for = self._subject_of_texts(report)
        # A group's columns may still be here when its name is gone, and would then be disclosed.
        known = {*tree.feature_names, *self._names}
        self.unplaced = [
            f"The reason codes hide '{name}', which is not a feature of this version. Check that no reason discloses "
            "it, and correct the table."
            for name in (table.hidden if table else ())
            if name not in known
        ]

    def explanations(self, facts: Facts) -> list[ExplanationBody]:
        figures, tree = facts.figures, self._tree
        account = facts.account or tree.flat.account(facts.rows.matrix)
        bodies = cast(list[dict[str, Any]], tree.wording.explanations(facts.rows, account, figures["surrogate"]))
        sha256 = self._table.sha256 if self._table else None
        own = (self.answers(facts), self._intervals(figures), self._attributions(facts), self._reasons(facts))
        for body, remarks, answers, interval, attributions, (features, sentences), *summary in zip(
            bodies, facts.remarks, *own, *self._summary(facts), strict=True
        ):
            subject, codes, caveats, body["warnings"], causes = summary
            fidelity = self._fidelities[body["leaf"]]
            body["format"] = 3
            body["black_box"] = answers["black_box"]
            body["agrees"] = answers["agrees"]
            body["interval"] = interval
            body["leaf_fidelity"] = fidelity and fidelity.copy()
            body["reasons"] = caveats + sentences
            body["reasons_for"] = subject
            body["reason_features"] = features
            body["production"] = answers["production"]
            body["attributions"] = attributions
            body["reason_codes"] = codes
            body["reason_codes_sha256"] = sha256
            body["needs_review"] = bool(causes)
            body["review_causes"] = causes
            if "counterfactuals" in remarks:
                body["counterfactuals"] = remarks["counterfactuals"]
        return cast(list[ExplanationBody], bodies)

    def letters(self, facts: Facts) -> list[dict[str, Any]]:
        """Return the members that a flat file shows. Of `attributions`, it needs only whether there are any."""
        letters, reasons = self.answers(facts), repeat(([], [])) if self._legend else self._reasons(facts)
        for letter, (features, sentences), *summary in zip(letters, reasons, *self._summary(facts), strict=False):
            letter["reasons_for"], letter["reason_codes"], caveats, letter["warnings"], causes = summary
            letter["needs_review"], letter["attributions"] = bool(causes), self._legend and causes != ["unanswered"]
            letter["reasons"], letter["reason_features"] = caveats + sentences, features
        return letters

    def answers(self, facts: Facts) -> list[dict[str, Any]]:
        """Return each row's `black_box`, `production` and `agrees`."""
        figures = facts.figures
        is_compared = ~np.isnan(figures["black_box"][:, 0]) | (not self._has_model_file)
        own = np.where(is_compared, figures["agrees"], NONE).tolist(), figures["matches"].tolist()
        return [
            {
                "black_box": given,
                "agrees": _YES_OR_NO[agrees],
                "production": score and score | {"matches": _YES_OR_NO[matches]},
            }
            for given, score, agrees, matches in zip(
                self._answers(figures["black_box"]), self._answers(figures["production"]), *own, strict=True
            )
        ]

    def _summary(self, facts: Facts) -> _Summary:
        figures = facts.figures
        subjects = [self._subjects[at] for at in figures["subject"].tolist()]
        warnings: list[list[str]] = [[] for _ in subjects]
        caveats: list[list[str]] = [[] for _ in subjects]
        causes: list[list[ReviewCause]] = [[] for _ in subjects]
        for row, warning in self._warnings(facts):
            warnings[row].append(warning)
        is_answered = (figures["review"] & _UNANSWERED == 0).tolist()
        for row, warning, is_caveat in self._disagreements(figures):
            if is_answered[row]:
                caveats[row] += [warning] * is_caveat
                warnings[row] += [warning] * bool(self._legend)
        for row in np.flatnonzero(figures["review"]).tolist():
            review = Review(int(figures["review"][row]))
            causes[row] = [cast(ReviewCause, str(cause.name).lower()) for cause in review]
            warnings[row] += [_CAUTIONS[cause] for cause in review if cause in _CAUTIONS]
            firsts = figures["reason_features"][row, :1]
            if is_answered[row] and not (facts.remarks[row].get("tree_reasons") or (firsts != NONE).any()):
                caveats[row].append(self._no_reason(subjects[row]) if Review.NO_REASON in review else _ALL_WITHHELD)
        for own, leaf in compress(zip(warnings, figures["leaf"].tolist(), strict=True), is_answered):
            own += self._of_leaf[leaf]
            own += self.unplaced
        return _Summary(subjects, self._codes(facts), caveats, warnings, causes)

    def _answers(self, outputs: np.ndarray) -> list[dict[str, Any] | None]:
        if np.isnan(outputs).all():
            return [None] * len(outputs)
        own = zip(outputs.tolist(), self._tree.labels(outputs), strict=True)
        return [{"output": output, "label": label} if output[0] == output[0] else None for output, label in own]

    def _reasons(self, facts: Facts) -> list[tuple[list[str], list[str]]]:
        """Return each row's features, and a sentence for each. Its bracket is the 95% margin of the effect."""
        figures = facts.figures
        reasons: list[tuple[list[str], list[str]]] = [([], []) for _ in range(len(facts))]
        if not self._legend:
            for (features, sentences), remarks in zip(reasons, facts.remarks, strict=True):
                for feature, sentence in remarks.get("tree_reasons", ()):
                    features.append(feature)
                    sentences.append(sentence)
            return reasons
        rows, ranks = np.nonzero(figures["reason_features"] != NONE)
        groups, outputs = figures["reason_features"][rows, ranks], figures["reason_outputs"][rows, ranks]
        effects, errors = figures["effects"][rows, groups, outputs], figures["errors"][rows, groups, outputs]
        own = (rows, groups, outputs, effects > 0, np.abs(effects) * self._factor, SURE_ERRORS * errors * self._factor)
        stated = self._stated(facts, rows, groups)
        for row, group, output, raises, size, margin, fact in zip(
            *(part.tolist() for part in own), stated, strict=True
        ):
            change, amount, give = "raises" if raises else "lowers", brief(size), margin
            if self._is_factor:
                factor = math.exp(min(size, _LARGEST_LOG) * (1 if raises else -1))
                change, amount, give = "multiplies", _spell_factor(factor), margin * factor
            bracket = f" (± {two_digits(give)})" if margin >= size / 200 else ""
            features, sentences = reasons[row]
            features.append(self._names[group])
            sentences.append(
                f"{fact}, which {change} {self._moved[output]} by {amount}{self._unit}{bracket}, "
                f"compared with {self._others}.{_WITHIN_MARGIN if margin > size else ''}"
            )
        return reasons

    def _stated(self, facts: Facts, rows: np.ndarray, groups: np.ndarray) -> list[str]:
        """Say what each of these features' value is and, for a number, how it stands in the background."""
        own = groups.tolist(), facts.values[rows, groups].tolist(), facts.figures["standings"][rows, groups].tolist()
        names, standings = self._names, self._standings
        return [f"{names[at]} is {spell_value(value)}{standings[at][way]}" for at, value, way in zip(*own, strict=True)]

    def _codes(self, facts: Facts) -> list[list[ReasonCode]]:
        figures = facts.figures
        listed: list[list[ReasonCode]] = [[] for _ in range(len(facts))]
        rows, ranks = np.nonzero(figures["code_features"] != NONE)
        groups = figures["code_features"][rows, ranks]
        named = (
            figures[name][rows, ranks] for name in ("codes", "code_outputs", "code_effects", "code_errors", "certain")
        )
        own = (part.tolist() for part in (rows, groups, facts.values[rows, groups], figures["subject"][rows], *named))
        stated = self._stated(facts, rows, groups)
        for row, group, value, subject, at, output, effect, error, certain, text in zip(*own, stated, strict=True):
            code = self._table.codes[at] if self._table and at != NONE else None
            # A classifier's texts argue for a class, and a regressor's for the direction of the effect.
            is_worded = (subject if self._classes else effect <= 0) == self.worded_for
            direction: Any = "raises" if effect > 0 else "lowers"
            if code and is_worded:
                text = code.text_for(value, self._medians[group])
            elif not self._classes or (self._table and not is_worded):
                text = f"{text}, which {direction} {self._moved[output]}"
            listed[row].append(
                {
                    "rank": len(listed[row]) + 1,
                    "code": code.code if code else self._names[group],
                    "text": text,
                    "columns": [*(code.columns if code else self._columns[group])],
                    "effect": effect,
                    "error": error,
                    "direction": direction,
                    "certain": certain,
                }
            )
        return listed

    def _attributions(self, facts: Facts) -> list[Attributions | None]:
        legend, figures = self._legend, facts.figures
        if legend is None:
            return [None] * len(facts)
        # A regressor's outputs may have different units, so each counts by its own spread.
        sizes = (np.abs(figures["effects"]) * (1.0 if self._classes else self.units)).max(axis=2)
        order = np.argsort(-sizes, axis=1, kind="stable")
        at = np.arange(len(facts))[:, None], order
        own = (order, facts.values[at], figures["effects"][at], figures["errors"][at], figures["standings"][at])
        flat = (part.reshape(order.size, *part.shape[2:]).tolist() for part in own)
        names, medians, width = self._names, self._medians, len(self._names)
        entries: list[Effect] = [
            {"feature": names[group], "value": value, "effect": effect, "error": error}
            if standing == NONE
            else {
                "feature": names[group],
                "value": value,
                "effect": effect,
                "error": error,
                "median": cast(float, medians[group]),
                "standing": STANDINGS[standing],
            }
            for group, value, effect, error, standing in zip(*flat, strict=True)
        ]
        for group in legend.joint:
            for place in np.flatnonzero(order == group).tolist():
                entries[place]["columns"] = [*self._columns[group]]
        spent = zip(*(figures[name].tolist() for name in ("method", "walks", "calls", "budget", "review")), strict=True)
        return [
            None
            if review & _UNANSWERED
            else {
                "scale": legend.scale,
                "method": _METHODS[method],
                "against": legend.against,
                "walks": walks,
                "calls": calls,
                "budget": budget,
                "baseline": [*legend.baseline],
                "effects": entries[row * width : (row + 1) * width],
            }
            for row, (method, walks, calls, budget, review) in enumerate(spent)
        ]

    def _intervals(self, figures: np.ndarray) -> list[list[list[float]] | None]:
        radii = np.array([self._radii[leaf] for leaf in figures["leaf"].tolist()]).reshape(figures["surrogate"].shape)
        lows, highs = (
            np.maximum(end, self._floors) for end in (figures["surrogate"] - radii, figures["surrogate"] + radii)
        )
        ends = np.stack([lows, np.minimum(highs, 1.0) if self._classes else highs], axis=2) + 0.0
        return [own if own[0][0] == own[0][0] else None for own in ends.tolist()]

    def _warnings(self, facts: Facts) -> Iterator[tuple[int, str]]:
        figures = facts.figures
        if not self._has_model_file:
            yield from ((row, _ONLY_SCORES) for row in range(len(facts)))
            yield from ((row, _NO_SCORE) for row in np.flatnonzero(figures["agrees"] == NONE).tolist())
        read = {row: dict(remarks["cells"]) for row, remarks in enumerate(facts.remarks) if "cells" in remarks}
        for row, name, warning in self._tree.wording.warnings(facts.rows, figures["leaf"]):
            also = read[row].pop(name, None) if row in read else None
            yield row, f"{warning} {also}" if also else warning
        yield from ((row, warning) for row, rest in read.items() for warning in rest.values())
        is_below = (figures["surrogate"] < self._floors - _ROUNDING_SPREADS * self._spread).any(axis=1)
        yield from ((row, _BELOW_ZERO) for row in np.flatnonzero(is_below).tolist())
        yield from ((row, text) for row, remarks in enumerate(facts.remarks) for text in remarks.get("warnings", ()))

    def _disagreements(self, figures: np.ndarray) -> Iterator[tuple[int, str, bool]]:
        """Yield a row, how the tree differs on it, and whether its reasons must open with that."""
        for row in np.flatnonzero(figures["agrees"] == 0).tolist():
            own, given, score = (figures[name][row].tolist() for name in ("surrogate", "black_box", "production"))
            is_asked = given[0] == given[0]
            other, party = (given, "the black box") if is_asked else (score, "production")
            gap = self._gap(own, other, party)
            if not self._legend:
                yield row, f"{_TREES_REASONS}: {gap}.", True
            else:
                whose = " The reasons are the black box's." if is_asked else ""
                yield row, f"The tree disagrees with {party} on this row: {gap}.{whose}", is_asked
        if self._classes and self._legend:
            chosen = self._tree.class_indices(figures["surrogate"])
            differs = (figures["agrees"] == NONE) & (figures["decision"] != chosen)
            for row in np.flatnonzero(differs).tolist():
                label, likely = self._classes[chosen[row]], self._classes[figures["decision"][row]]
                yield (
                    row,
                    f"The tree says '{label}', but the black box, not run here, more likely says '{likely}'.",
                    False,
                )

    def _gap(self, own: list[float], other: list[float], party: str) -> str:
        if self._classes:
            return f"the tree says '{self._tree.label(own)}' and {party} '{self._tree.label(other)}'"
        at = next((at for at, limit in enumerate(self._tolerance) if abs(own[at] - other[at]) > limit), 0)
        name = f" for {self._moved[at]}" if len(own) > 1 else ""
        return (
            f"the tree gives {own[at]:.6g}{name} and {party} {other[at]:.6g}, {brief(abs(own[at] - other[at]))} apart"
        )

    def _no_reason(self, subject: Label | None) -> str:
        if not self._legend:
            return self._reasoner.no_reason(subject)
        if self._classes:
            return f"No feature makes '{subject}' likelier for this row than for {self._others}."
        if subject in DIRECTIONS:
            return f"No feature makes the prediction {subject} for this row than for {self._others}."
        return f"No feature sets this row apart from {self._others}."

    def _subject_of_texts(self, report: Trust) -> int:
        """A class that this version lacks is no row's, so every row gets the plain fact."""
        if self._table and self._table.worded_for is not None:
            names = [str(subject) for subject in self._classes or DIRECTIONS]
            name = level_of(self._table.worded_for)
            return names.index(name) if name in names else NONE
        if not self._classes:
            return 0
        counts = [sum(row) for row in report["train"].get("confusion") or [[0]] * len(self._classes)]
        return min(reversed(range(len(counts))), key=counts.__getitem__)


def _spell_factor(factor: float) -> str:
    """Show two digits of how far it is from 1."""
    for decimals in range(2, 12):
        if abs(factor - 1) * 10**decimals >= 10:
            break
    return f"{factor:.{decimals}f}".rstrip("0").rstrip(".") if 0.1 <= factor < 10 else brief(factor)
