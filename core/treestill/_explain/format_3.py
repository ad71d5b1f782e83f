"""Format 3 of an explanation: which facts follow from a row's answers and attributions. It asks no model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from treestill._attribute.attributed import NONE, Attributed, Legend, Review, Scale
from treestill._base.arrays import Columns, Floats
from treestill._explain.codes import ReasonTable
from treestill._explain.comparing import Comparer
from treestill._explain.facts import Facts, Remarks, figures_type
from treestill._explain.format_3_words import Wording
from treestill._explain.ranking import Ranker
from treestill._explain.reasons import MOST_REASONS, Reasoner
from treestill._explain.shapes import Trust, doubt_of
from treestill._tree.document import Label
from treestill._tree.encoding import Encoded
from treestill._tree.flat import Account
from treestill._tree.frozen import FrozenTree
from treestill._tree.links import apply_link

_FAR_ERRORS, _FAR_SPREADS = 4.0, 0.25
_TABLES_KEPT = 4


class Format3:
    """For one version, and any thread. A version that has no proxy has no `legend`, and gives the tree's reasons."""

    def __init__(self, tree: FrozenTree, report: Trust, legend: Legend | None) -> None:
        self._tree, self._report, self._legend = tree, report, legend
        self.comparer, self._reasoner = Comparer(tree, report), Reasoner(tree, report["spread"])
        self._spread = np.array(report["spread"])
        self.has_model_file = not report.get("score_columns")
        features = len(legend.groups) if legend else 0
        self.figures_type = figures_type(len(self._spread), features)
        self.wording = lru_cache(_TABLES_KEPT)(self._wording)
        self._ranker = lru_cache(_TABLES_KEPT)(self._new_ranker)

    def resolve(self, reasons_for: Label) -> Label:
        """Return the class, direction or output that a request names. Raises `DataError` if there is none."""
        return self._reasoner.resolve(reasons_for)

    def facts(
        self,
        columns: Columns,
        rows: Encoded,
        *,
        outputs: Floats,
        production: Floats,
        unanswered: np.ndarray,
        attributed: Attributed | None,
        remarks: list[Remarks],
        reasons_for: Label | None,
        table: ReasonTable | None,
    ) -> Facts:
        """`outputs` and `production` are NaN where there are none. The model cannot take the `unanswered` rows."""
        tree, figures = self._tree, np.zeros(len(outputs), self.figures_type)
        account = tree.flat.account(rows.matrix)
        surrogate = apply_link(tree.document["link"], account.scores)
        figures["leaf"] = account.leaves
        figures["black_box"], figures["production"], figures["surrogate"] = outputs, production, surrogate

        has_output, has_score = ~np.isnan(outputs[:, 0]), ~np.isnan(production[:, 0])
        answers, is_decided = np.where(has_output[:, None], outputs, production), has_output | has_score
        figures["agrees"] = np.where(is_decided, self.comparer.agree(surrogate, answers), NONE)
        figures["matches"], review = NONE, np.zeros(len(figures), dtype=np.int64)
        if has_score.any():
            figures["matches"] = np.where(has_output & has_score, self.comparer.are_same(outputs, production), NONE)
            review |= (figures["matches"] == 0) * int(Review.PRODUCTION_DIFFERS)

        likely = surrogate
        if attributed and self._legend:
            figures["effects"], figures["errors"], figures["standings"] = attributed[:3]
            figures["calls"], figures["budget"] = attributed.calls, attributed.budgets
            figures["method"], figures["walks"] = attributed.methods, attributed.walks
            review |= attributed.review
            if not has_output.all():
                scale = Scale(self._legend.scale, is_binary=False)
                totals = attributed.effects.sum(axis=1) + self._legend.baseline
                likely = scale.outputs(totals)
                # Production may have run another model, so its score casts doubt on the effects but does not move them.
                error = np.sqrt(np.square(attributed.errors).sum(axis=1))
                is_far = np.abs(scale.of(production) - totals) > _FAR_ERRORS * error
                is_far &= np.abs(production - likely) > _FAR_SPREADS * self._spread
                review |= (is_far.any(axis=1) & ~has_output) * int(Review.UNACCOUNTED)
        figures["review"] = review
        figures["decision"] = (
            tree.class_indices(np.where(is_decided[:, None], answers, likely)) if tree.classes else NONE
        )
        figures["subject"] = self._subjects(figures, reasons_for)

        if self._legend:
            self._ranker(table).rank(figures, columns)
        else:
            figures["review"][unanswered] = Review.UNANSWERED
            self._add_tree_reasons(figures, rows, account, remarks, table)
        if self.wording(table).unplaced:
            figures["review"] |= int(Review.WITHHELD)
        if unanswered.any():
            figures["review"][unanswered] = Review.UNANSWERED
            if reasons_for is None:
                figures["subject"][unanswered] = NONE
            figures["reason_features"][unanswered] = figures["code_features"][unanswered] = NONE
        return replace(self.with_values(figures, columns, rows, remarks), account=account)

    def with_values(self, figures: np.ndarray, columns: Columns, rows: Encoded, remarks: list[Remarks]) -> Facts:
        values = self._legend.values(columns, rows, self._tree.evaluator.column) if self._legend else rows.cells
        return Facts(figures, rows, values, remarks)

    def _subjects(self, figures: np.ndarray, reasons_for: Label | None) -> np.ndarray | int:
        """Where every reference row has one class, that class is no news: what raises the other's score is."""
        if reasons_for is not None:
            return self._reasoner.subjects.index(self.resolve(reasons_for))
        classes, lone = self._tree.classes or [], self._legend.lone_class if self._legend else None
        if len(classes) != 2 or lone is None:
            return figures["decision"]
        other = 1 - classes.index(lone)
        return np.where(figures["effects"][:, :, other].sum(axis=1) > 0, other, figures["decision"])

    def _add_tree_reasons(
        self,
        figures: np.ndarray,
        rows: Encoded,
        account: Account,
        remarks: Sequence[Remarks],
        table: ReasonTable | None,
    ) -> None:
        """They get no codes, as too often they are not the model's. All that a table does here is to withhold."""
        trials = self._report["reasons"]["by_feature"] if self._report["reasons"] else []
        doubts = {trial["feature"]: doubt_of(trial) for trial in trials if trial["doubtful"]}
        explanations = self._tree.wording.explanations(rows, account, figures["surrogate"])
        for row, explanation, remark in zip(figures, explanations, remarks, strict=True):
            if row["review"] & int(Review.UNANSWERED):
                continue
            subject = None if row["subject"] == NONE else self._reasoner.subjects[row["subject"]]
            disagrees = bool(row["agrees"] == 0)
            reasons = self._reasoner.rank(explanation, subject)[: MOST_REASONS - disagrees]
            shown = [reason for reason in reasons if not table or reason.feature not in table.hidden]
            remark["tree_reasons"] = [(reason.feature, self._reasoner.sentence(reason)) for reason in shown]
            if doubted := [doubts[reason.feature] for reason in shown if reason.feature in doubts]:
                remark["warnings"] = [*remark.get("warnings", ()), *doubted]
            causes = {
                Review.TREE_DISAGREES: disagrees,
                Review.WITHHELD: shown != reasons,
                Review.NO_REASON: not reasons,
            }
            row["review"] |= sum(int(cause) for cause, holds in causes.items() if holds)

    def _wording(self, table: ReasonTable | None) -> Wording:
        return Wording(self._tree, self._report, self._legend, table)

    def _new_ranker(self, table: ReasonTable | None) -> Ranker:
        assert self._legend is not None
        return Ranker(self._legend, table, None if self._tree.classes else self.wording(table).units)
