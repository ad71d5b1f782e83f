"""Explains one part of a batch, as a request with the same rows would."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from treestill._attribute import Walker, load_attributor, load_background
from treestill._base import DataError, quoted
from treestill._explain import Asked, Explainer, ExplanationBody, Oracle, ReasonTable
from treestill._tables import FileRow, Instances
from treestill_service._batches.queries import PartResult
from treestill_service._batches.shapes import BatchOptions, Rejection, Tally
from treestill_service._explanations.explaining import Question, write_up
from treestill_service._explanations.ledger import warn_of_second_rows
from treestill_service._platform.jobs.children import Workshop
from treestill_service._versions.catalogue import ServedVersion
from treestill_service._versions.queries.artefacts import BACKGROUND, PROXY, find_artefact, has_artefact
from treestill_service._versions.queries.versions import resolve
from treestill_service._versions.reopening import local_copy

# A part is held in memory, holds SQLite's one writer while it is stored, and is lost with a killed worker.
_MOST_ROWS, _MOST_CELLS, _MOST_CALLS = 500, 20_000, 200_000
_BAD_SCORE = "Its production score is not one that the model can give. Probabilities are from 0 to 1, and add up to 1."
_UNANSWERED = "The model cannot take this row, or its output for it is not finite."
_BAD_LABEL = "Its production decision is not one of this version's classes."


class PartExplainer:
    def __init__(
        self,
        workshop: Workshop,
        version: ServedVersion,
        table: ReasonTable | None,
        options: BatchOptions,
        stamp: Mapping[str, str],
        asked_by: str | None,
    ) -> None:
        from treestill._blackbox import reopen  # Its readers are slow to import.

        self.version, self.options = version, options
        self._database, stored, limits = workshop.database, version.stored, workshop.settings.limits
        self._question = Question(instances=(), asked_by=asked_by, stamp=stamp)
        self._asked = Asked(reasons_for=options.reasons_for, calls=options.calls, table=table)
        self._names = [column.name for column in version.signature.columns]
        with self._database.read() as connection:
            proxy, background = (find_artefact(connection, stored.id, kind) for kind in (PROXY, BACKGROUND))
        attributor = load_attributor(proxy.content) if proxy else None
        self._explainer = Explainer(version.tree, version.report, version.signature.columns, attributor)
        calls = self._explainer.calls_for(self._asked)
        self._walker = None
        if attributor and background:
            self._walker = Walker(attributor.proxy, load_background(background.content))
        most = (_MOST_ROWS, limits.instances, _MOST_CELLS // len(self._names), _MOST_CALLS // (calls + 1))
        self.rows_per_part = max(1, min(most))
        self._has_model_file = not version.signature.score_columns
        model = local_copy(workshop, stored.model_sha256) if self._has_model_file else None
        self._box = reopen(model, version.signature, limits)

    def close(self) -> None:
        self._box.close()

    def explain(self, part: Sequence[Any]) -> PartResult:
        self._follow_deletions()
        rows = [self._with_checked_score(row) for row in self._with_plain_scores([FileRow(*row) for row in part])]
        readable = [row for row in rows if not row.fault]
        typed = Instances([row.values for row in readable], self.version.reader)
        oracle = self._consult(typed)
        faults = self._faults(readable, typed, oracle)
        rejected = [
            *(row for row in rows if row.fault),
            *(readable[at]._replace(fault=why) for at, why in faults.items()),
        ]
        rejections = [Rejection(row=row.number, prediction_id=row.id, detail=row.fault) for row in sorted(rejected)]
        kept = [at for at in np.flatnonzero(self._may_be_wanted(readable, oracle)).tolist() if at not in faults]
        rows = [readable[at] for at in kept]

        bodies: list[ExplanationBody] = []
        if rows:
            typed = Instances([row.values for row in rows], self.version.reader)
            oracle = replace(oracle, outputs=None if oracle.outputs is None else oracle.outputs[kept], failures={})
            asked = replace(self._asked, production_scores=[row.scores for row in rows])
            facts = self._explainer.facts(typed, asked, oracle)
            bodies = self._explainer.format.wording(asked.table).explanations(facts)
        question = replace(
            self._question, instances=[list(row.values) for row in rows], prediction_ids=[row.id for row in rows]
        )
        answers = write_up(self.version, question, iter(bodies))
        warn_of_second_rows(self._database, [answers])
        tally = _tally(bodies, skipped=len(part) - len(rows) - len(rejections), rejected=len(rejections))
        return PartResult(answers=answers, row_numbers=[row.number for row in rows], rejections=rejections, tally=tally)

    def scores_match(self, rows: Sequence[FileRow]) -> list[bool | None]:
        """Say of each row whether the model file gives it production's score, or None if that cannot be tried."""
        matches: list[bool | None] = [None] * len(rows)
        if self._has_model_file and (scored := [at for at, row in enumerate(rows) if row.scores]):
            oracle = self._consult(Instances([rows[at].values for at in scored], self.version.reader))
            scores = [None if self._with_checked_score(rows[at]).fault else rows[at].scores for at in scored]
            for at, is_same in zip(scored, self._explainer.matches(scores, oracle, len(scored)).tolist(), strict=True):
                matches[at] = is_same
        return matches

    def _consult(self, typed: Instances) -> Oracle:
        return (
            self._explainer.consult(self._box.predict, typed.columns, self._walker)
            if self._has_model_file
            else Oracle()
        )

    def _faults(self, rows: Sequence[FileRow], typed: Instances, oracle: Oracle) -> dict[int, str]:
        unanswered = [] if oracle.outputs is None else np.flatnonzero(np.isnan(oracle.outputs[:, 0])).tolist()
        faults = dict.fromkeys(unanswered, _UNANSWERED)
        if misspelt := self.version.spellcheck.of_rows(typed.columns):
            matches = self._explainer.matches([row.scores for row in rows], oracle, len(rows))
            for at, (cell, *_) in misspelt.items():
                faults |= {} if matches[at] else {at: f"The value of {quoted(cell.column)} {cell.complaint}."}
        return faults

    def _follow_deletions(self) -> None:
        """A withdrawal ends the batch, and a purge takes its background rows."""
        stored = self.version.stored
        with self._database.read() as connection:
            resolve(connection, stored.model, str(stored.version))
            if self._walker and not has_artefact(connection, stored.id, BACKGROUND):
                self._walker = None

    def _with_plain_scores(self, rows: list[FileRow]) -> list[FileRow]:
        """A version with no model file may have been given logits or decisions, and its later files have the same."""
        from treestill._blackbox import as_production_scores

        signature = self.version.signature
        if self._has_model_file or signature.has_plain_scores:
            return rows
        plain = iter(as_production_scores([row.scores for row in rows if row.scores], signature))
        return [row._replace(scores=next(plain)) if row.scores else row for row in rows]

    def _with_checked_score(self, row: FileRow) -> FileRow:
        try:
            if row.scores is not None:
                self.version.comparer.production_output(row.scores)
        except DataError:
            is_label = not self._has_model_file and self.version.signature.reading == "labels"
            return row._replace(fault=_BAD_LABEL if is_label else _BAD_SCORE)
        return row

    def _may_be_wanted(self, rows: Sequence[FileRow], oracle: Oracle) -> np.ndarray:
        """A row is passed over only if its class is known, and neither the model file nor production says `only`."""
        tree = self.version.tree
        if self.options.only is None or not tree.classes:
            return np.ones(len(rows), dtype=bool)
        production = self.version.comparer.production_outputs([row.scores for row in rows], len(rows))
        answers = [production, *([] if oracle.outputs is None else [oracle.outputs])]
        is_known = ~np.isnan(answers).any(axis=2)
        says_only = np.array([*map(tree.class_indices, answers)]) == tree.classes.index(self.options.only)
        return np.asarray((is_known & says_only).any(axis=0) | ~is_known.any(axis=0))


def _tally(bodies: Sequence[ExplanationBody], *, skipped: int, rejected: int) -> Tally:
    return Tally(
        explained=len(bodies),
        skipped=skipped,
        rejected=rejected,
        unanswered=sum(not (body["black_box"] or body["production"]) for body in bodies),
        mismatched=sum(body["production"] is not None and body["production"]["matches"] is False for body in bodies),
        from_tree=sum(not body["attributions"] for body in bodies),
        doubtful=sum(body["agrees"] is False and not body["attributions"] for body in bodies),
        needs_review=sum(body["needs_review"] for body in bodies),
    )
