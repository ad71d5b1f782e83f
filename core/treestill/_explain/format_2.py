"""Format 2 of an explanation, whose reasons are the black box's attributions. Once released, it may not change."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from treestill._explain.codes import Candidate, ReasonTable, listed_codes, strongest_first, summed_by_code
from treestill._explain.format_1 import MOST_REASONS, Format1
from treestill._explain.scales import Scale
from treestill._explain.sentences import Arguer
from treestill._explain.shapes import Attributions, ExplanationBody
from treestill._explain.trust import Trust
from treestill._tree.document import Label
from treestill._tree.frozen import FrozenTree

_ALL_WITHHELD = "The reasons for this answer may not be disclosed."
_POOR = "This tree's fidelity is poor: do not rely on its path or its rule. Its fidelity report says why."


class Format2(Format1):
    """Adds attributions and reason codes. It is given them, and asks no model, so a bundle can be checked offline."""

    def __init__(self, tree: FrozenTree, report: Trust) -> None:
        super().__init__(tree, report)
        self._arguer = Arguer(tree, self._spread)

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
        if attributions is None:
            asked: dict[str, Any] = {"failure": failure, "reasons_for": reasons_for, "production": production}
            body = super().explain(row, black_box, warnings=warnings, **asked)
            return body | {
                "format": 2,
                "attributions": None,
                "reason_codes": [],
                "reason_codes_sha256": None,
                "needs_review": False,
            }

        body, failure = self._account(row, black_box, failure, production)
        subject = self._subject(body, attributions, lone_class) if reasons_for is None else self.resolve(reasons_for)
        force = self._arguer.force
        features = [
            Candidate(
                force(entry["effect"], entry["error"], subject), entry, table.code_of(entry, row) if table else None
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
        cautions = [*opening, *self._unchecked(body, attributions), *self._cautions(body, failure)]
        return body | {
            "format": 2,
            "warnings": [*warnings, *body["warnings"], *(_POOR if text == self._POOR else text for text in cautions)],
            "reasons": opening + sentences,
            "reasons_for": subject,
            "reason_features": [reason.entry["feature"] for reason in chosen],
            "attributions": attributions,
            "reason_codes": listed_codes(_disclosed(codes) if table else codes),
            "reason_codes_sha256": table.sha256 if table else None,
            "needs_review": table is not None and any(one.is_hidden for one in [*ranked[:room], *codes[:MOST_REASONS]]),
        }

    def resolve(self, reasons_for: Label) -> Label:
        """Return the class, direction or output that a request names. Raises `DataError` if there is none."""
        return self._reasoner.resolve(reasons_for)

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
            parts = zip(attributions["baseline"], *(entry["effect"] for entry in attributions["effects"]), strict=True)
            scale = Scale(attributions["scale"], is_binary=False)
            likely = self._tree.label(scale.outputs(np.array([sum(part) for part in parts])).tolist())
            if likely != own["label"]:
                yield f"The tree says '{own['label']}', but the black box, not run here, more likely says '{likely}'."


def _disclosed(candidates: list[Candidate]) -> list[Candidate]:
    return [candidate for candidate in candidates if not candidate.is_hidden]
