"""Format 2 of an explanation, whose reasons are the black box's attributions. It is released, and may not change."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from treestill._attribute.attributed import Scale
from treestill._base.arrays import Floats
from treestill._base.wording import quoted
from treestill._explain.codes import ReasonTable
from treestill._explain.reasons import MOST_REASONS
from treestill._explain.released.format_1 import Format1
from treestill._explain.released.format_2_reasons import (
    Arguer,
    Candidate,
    listed_codes,
    strongest_first,
    summed_by_code,
)
from treestill._explain.shapes import Attributions, Effect, ExplanationBody, Trust
from treestill._tree.document import Label
from treestill._tree.encoding import level_of
from treestill._tree.frozen import FrozenTree

_ALL_WITHHELD = "The reasons for this answer may not be disclosed."
_UNACCOUNTED = (
    "These attributions do not account for production's score, so do not rely on them or on their errors. "
    "Ask again with the black box."
)
_FAR_ERRORS, _FAR_SPREADS = 4.0, 0.25
_POOR = "This tree's fidelity is poor: do not rely on its path or its rule. Its fidelity report says why."
_ONLY_SCORES = (
    "This version was distilled from scores in a table, with no model file. These reasons are the tree's, and were "
    "not checked against the model: they may credit a feature with the effect of one that goes with it."
)
_NO_SCORE = "Whether the tree agrees with the model on this row was not checked. Send the row's production score."


class Format2(Format1):
    """Adds attributions and reason codes. It is given them, and asks no model, so a bundle can be checked offline."""

    def __init__(self, tree: FrozenTree, report: Trust) -> None:
        super().__init__(tree, report)
        self._arguer = Arguer(tree, self._spread)
        self._has_model_file = not report.get("score_columns")

    def explain(
        self,
        row: Mapping[str, Any],
        black_box: Sequence[float] | None = None,
        *,
        failure: str | None = None,
        reasons_for: Label | None = None,
        production: float | Sequence[float] | None = None,
        warnings: Iterable[str] = (),
        attributions: Attributions | None = None,
        table: ReasonTable | None = None,
        lone_class: Label | None = None,
    ) -> ExplanationBody:
        """Without `attributions` the reasons stay the tree's, and get no codes: too often they are not the model's."""
        if not self._has_model_file:
            return self._from_the_tree(self._beside_a_score(row, production, reasons_for, warnings), table)
        if attributions is None:
            asked: dict[str, Any] = {"failure": failure, "reasons_for": reasons_for, "production": production}
            body = super().explain(row, black_box, warnings=warnings, **asked)
            return self._from_the_tree(body, table)

        body, failure = self._account(row, black_box, failure, production)
        subject = (
            self._subject(body, attributions, lone_class)
            if reasons_for is None
            else self._reasoner.resolve(reasons_for)
        )
        force = self._arguer.force
        features = [
            Candidate(
                force(entry["effect"], entry["error"], subject),
                entry,
                table.code_of(entry["feature"], entry.get("columns", []), row) if table else None,
            )
            for entry in attributions["effects"]
        ]
        ranked = strongest_first(features)
        codes = strongest_first(summed_by_code(features, partial(force, subject=subject))) if table else ranked

        opening = [*self._disagreement(body)]
        room = MOST_REASONS - len(opening)
        chosen = (_disclosed(ranked) if table else ranked)[:room]
        sentences = [self._arguer.sentence(reason.entry, reason.force, attributions) for reason in chosen]
        if not chosen:
            sentences = [_ALL_WITHHELD if ranked else self._arguer.no_reason(subject, attributions)]
        unaccounted = [*self._unaccounted(body, attributions)]
        unplaced = [*self._unplaced(table, attributions["effects"])] if table and table.hidden else []
        cautions = [*opening, *self._unchecked(body, attributions), *unaccounted, *unplaced]
        cautions += self._cautions(body, failure)
        is_withheld = table is not None and any(one.is_hidden for one in [*ranked[:room], *codes[:MOST_REASONS]])
        return body | {
            "format": 2,
            "warnings": [*warnings, *body["warnings"], *(_POOR if text == self._POOR else text for text in cautions)],
            "reasons": opening + sentences,
            "reasons_for": subject,
            "reason_features": [reason.entry["feature"] for reason in chosen],
            "attributions": attributions,
            "reason_codes": listed_codes(_disclosed(codes) if table else codes, not unaccounted),
            "reason_codes_sha256": table.sha256 if table else None,
            "needs_review": is_withheld or bool(unplaced),
        }

    def _beside_a_score(
        self,
        row: Mapping[str, Any],
        production: float | Sequence[float] | None,
        reasons_for: Label | None,
        warnings: Iterable[str],
    ) -> ExplanationBody:
        """Production's score is all that is known of the black box, so the tree is held against that."""
        given = None if production is None else self._production(production, None)
        cautions = [_ONLY_SCORES, *([] if given else [_NO_SCORE]), *warnings]
        body = super().explain(row, given["output"] if given else None, reasons_for=reasons_for, warnings=cautions)
        return body | {"black_box": None, "production": given}

    def _from_the_tree(self, body: ExplanationBody, table: ReasonTable | None) -> ExplanationBody:
        """All that a table does here is to withhold."""
        body |= {"format": 2, "attributions": None, "reason_codes": [], "reason_codes_sha256": None}
        if table is None or not table.hidden:
            return body | {"needs_review": False}
        features, unplaced = body["reason_features"], [*self._unplaced(table, [])]
        kept = [name for name in features if name not in table.hidden]
        if kept != features:
            opening, own = body["reasons"][: -len(features)], body["reasons"][-len(features) :]
            sentences = [sentence for name, sentence in zip(features, own, strict=True) if name in kept]
            body["reasons"], body["reason_features"] = opening + (sentences or [_ALL_WITHHELD]), kept
        body["warnings"] += unplaced
        return body | {"reason_codes_sha256": table.sha256, "needs_review": kept != features or bool(unplaced)}

    def _unplaced(self, table: ReasonTable, effects: Sequence[Effect]) -> Iterator[str]:
        """A group's columns may still be here when its name is gone, and would then be disclosed."""
        known = {*self._tree.feature_names, *(entry["feature"] for entry in effects)}
        for name in table.hidden:
            if name not in known:
                yield (
                    f"The reason codes hide '{name}', which is not a feature of this version. Check that no reason "
                    "discloses it, and correct the table."
                )

    def _unaccounted(self, body: ExplanationBody, attributions: Attributions) -> Iterator[str]:
        """Production may have run another model, so its score casts doubt on the effects but does not move them."""
        if body["black_box"] or not body["production"]:
            return
        scale, given = Scale(attributions["scale"], is_binary=False), np.array(body["production"]["output"])
        total = _total(attributions)
        error = np.sqrt(np.square([entry["error"] for entry in attributions["effects"]]).sum(axis=0))
        is_far = np.abs(scale.of(given) - total) > _FAR_ERRORS * error
        if (is_far & (np.abs(given - scale.outputs(total)) > _FAR_SPREADS * np.array(self._spread))).any():
            yield _UNACCOUNTED

    def _subject(self, body: ExplanationBody, attributions: Attributions, lone_class: Label | None) -> Label | None:
        """Where every reference row has one class, that class is no news: what raises the other's score is."""
        label = (body["black_box"] or body["production"] or body["surrogate"])["label"]
        classes = self._tree.classes or []
        if label is None or label != lone_class or len(classes) != 2:
            return label
        other = 1 - classes.index(label)
        return classes[other] if sum(entry["effect"][other] for entry in attributions["effects"]) > 0 else label

    def _disagreement(self, body: ExplanationBody) -> Iterator[str]:
        if body["black_box"] and not body["agrees"]:
            gap = self._gap_in_words(body["surrogate"], body["black_box"])
            yield f"The tree disagrees with the black box on this row: {gap}. The reasons are the black box's."

    def _unchecked(self, body: ExplanationBody, attributions: Attributions) -> Iterator[str]:
        """Without the black box, the tree's answer can still be held against production's, or the proxy's."""
        own, production = body["surrogate"], body["production"]
        if body["black_box"]:
            return
        if production and not self._agree(own, production):
            gap = self._gap_in_words(own, production).replace(" and the black box ", " and production ")
            yield f"The tree disagrees with production on this row: {gap}."
        elif not production and self._is_classifier:
            scale = Scale(attributions["scale"], is_binary=False)
            likely = self._tree.label(scale.outputs(_total(attributions)).tolist())
            if likely != own["label"]:
                yield f"The tree says '{own['label']}', but the black box, not run here, more likely says '{likely}'."


def _total(attributions: Attributions) -> Floats:
    parts = zip(attributions["baseline"], *(entry["effect"] for entry in attributions["effects"]), strict=True)
    return np.array([sum(part) for part in parts])


def _disclosed(candidates: list[Candidate]) -> list[Candidate]:
    return [candidate for candidate in candidates if not candidate.is_hidden]


def warned_once(warnings: Sequence[str], row: Mapping[str, Any]) -> list[str]:
    """Stored explanations hold the two warnings or the joined one, and both must replay: no word may change."""
    joined = list(warnings)
    for name, value in row.items() if len(joined) > 1 else ():
        opening = f"Column {quoted(name)} has 1 level that the model's encoder does not know, in 1 row"
        if encoders := next((text for text in joined if text.startswith(opening)), None):
            level = level_of(value)
            unseen = f"'{name}' has the unseen level '{level}', which is not in the reference rows"
            if f"{unseen}." in joined:
                effect = encoders.removeprefix(opening).removeprefix(f": {quoted(level)}")
                joined[joined.index(encoders)] = f"{unseen}, and which the model's encoder does not know{effect}"
                joined.remove(f"{unseen}.")
    return joined
