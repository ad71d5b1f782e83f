"""Explains one part of a batch, as a request with the same rows would."""

from dataclasses import replace
from typing import Any

import numpy as np

from treestill._base import DataError, Floats, quoted
from treestill._explain import Asked, Heading, Oracle
from treestill._tables import FileChunk, Instances, gaps_in
from treestill_service._batches.queries import PartResult
from treestill_service._batches.shapes import BatchOptions, Rejection, Tally
from treestill_service._explanations.recording import Recorded, record_rows, second_row_warnings
from treestill_service._platform.ids import new_ids, now, timestamp
from treestill_service._platform.jobs.children import Workshop
from treestill_service._versions.catalogue import Catalogue, Found
from treestill_service._versions.queries.artefacts import BACKGROUND, has_artefact
from treestill_service._versions.queries.versions import resolve
from treestill_service._versions.reopening import local_copy

# A part is held in memory, holds the journal's lock while it is stored, and is lost with a killed worker.
_MOST_ROWS, _MOST_CELLS, _MOST_CALLS = 1000, 20_000, 200_000
_BAD_SCORE = "Its production score is not one that the model can give. Probabilities are from 0 to 1, and add up to 1."
_UNANSWERED = "The model cannot take this row, or its output for it is not finite."
_BAD_LABEL = "Its production decision is not one of this version's classes."


class Parts:
    """Checks and explains the parts of one batch. `found` is what its ref meant when it was submitted."""

    def __init__(self, workshop: Workshop, found: Found, options: BatchOptions, asked_by: str | None) -> None:
        from treestill._blackbox import reopen  # Its readers are slow to import.

        self.options, self._found, self._asked_by = options, found, asked_by
        self._database, limits = workshop.database, workshop.settings.limits
        self._catalogue = Catalogue(workshop.settings, workshop.database)
        with self._database.read() as connection:
            self._explaining = self._catalogue.explaining_with(connection, found)
        self.version, self._explainer = self._explaining.version, self._explaining.explainer
        self._asked = Asked(reasons_for=options.reasons_for, calls=options.calls, table=self._explaining.table)
        signature, calls = self.version.signature, self._explainer.calls_for(self._asked)
        most = (_MOST_ROWS, limits.instances, _MOST_CELLS // len(signature.columns), _MOST_CALLS // (calls + 1))
        self.rows_per_part = max(1, min(most))
        self._has_model_file = not signature.score_columns
        model = local_copy(workshop, self.version.stored.model_sha256) if self._has_model_file else None
        self._box = reopen(model, signature, limits)

    def close(self) -> None:
        self._box.close()

    def explain(self, part: FileChunk) -> PartResult:
        self._follow_deletions()
        recorded, (part, scores) = Recorded(), self._with_checked_scores(part)
        rows, scores = part.take(part.readable), scores[part.readable]
        is_wanted = np.zeros(len(rows), dtype=bool)
        if len(rows):
            typed = self._typed(rows)
            oracle = self._consult(typed)
            faults = self._faults(scores, typed, oracle)
            part = part.with_faults({int(rows.numbers[at]): why for at, why in faults.items()})
            is_wanted = self._may_be_wanted(scores, oracle)
            is_wanted[[*faults]] = False
        if len(rows := rows.take(is_wanted)):
            typed = typed if is_wanted.all() else self._typed(rows)
            oracle = replace(oracle, outputs=None if oracle.outputs is None else oracle.outputs[is_wanted], failures={})
            asked = replace(self._asked, production_scores=_if_any(scores[is_wanted]))
            with self._database.read() as connection:
                found, moment = self._found.with_standing(connection), now()  # It may be rejected meanwhile.
                shared = timestamp(moment), self._asked_by, found.stamp_at(moment)
                named = zip(new_ids(moment, len(rows)), rows.ids, typed.cells, strict=True)
                headings = [Heading(own, given, *shared, values) for own, given, values in named]
                warnings = second_row_warnings(connection, self._explaining, headings, typed)
            recorded = record_rows(self._explaining, typed, asked, oracle, headings, warnings)
        rejected = part.take(~part.readable).rows()
        rejections = [Rejection(row=row.number, prediction_id=row.id, detail=row.fault) for row in rejected]
        tally = self._tally(recorded, skipped=len(part) - len(rows) - len(rejections), rejected=len(rejections))
        return PartResult(self._explaining.recorder, recorded.records, rows.numbers.tolist(), rejections, tally)

    def scores_match(self, rows: FileChunk) -> Floats:
        """Say of each row whether the model file gives it production's score, or NaN if that cannot be tried."""
        matches = np.full(len(rows), np.nan)
        if self._has_model_file and rows.scores is not None and (is_scored := ~gaps_in(rows.scores[:, 0])).any():
            scored = rows.take(is_scored)
            scores, oracle = self._with_checked_scores(scored)[1], self._consult(self._typed(scored))
            matches[is_scored] = self._explainer.matches(_if_any(scores), oracle, len(scored))
        return matches

    def _typed(self, rows: FileChunk) -> Instances:
        return Instances(rows.cells(), self.version.reader, rows.columns)

    def _consult(self, typed: Instances) -> Oracle:
        if not self._has_model_file:
            return Oracle()
        return self._explainer.consult(self._box.predict, typed.columns, self._explaining.walker)

    def _faults(self, scores: Any, typed: Instances, oracle: Oracle) -> dict[int, str]:
        unanswered = [] if oracle.outputs is None else np.flatnonzero(np.isnan(oracle.outputs[:, 0])).tolist()
        faults = dict.fromkeys(unanswered, _UNANSWERED)
        if misspelt := self.version.spellcheck.of_rows(typed.columns):
            matches = self._explainer.matches(_if_any(scores), oracle, len(typed))
            for at, (cell, *_) in misspelt.items():
                faults |= {} if matches[at] else {at: f"The value of {quoted(cell.column)} {cell.complaint}."}
        return faults

    def _follow_deletions(self) -> None:
        """A withdrawal ends the batch, and a purge takes its background rows."""
        stored = self.version.stored
        with self._database.read() as connection:
            resolve(connection, stored.model, str(stored.version))
            if self._explaining.walker and not has_artefact(connection, stored.id, BACKGROUND):
                self._explaining = self._catalogue.explaining_with(
                    connection, self._found._replace(has_background=False)
                )

    def _with_checked_scores(self, rows: FileChunk) -> tuple[FileChunk, Any]:
        """Reject the rows whose score the model cannot give. Also return each row's score as a list, or None."""
        from treestill._blackbox import as_production_scores

        scores, faults, signature = np.full(len(rows), None), {}, self.version.signature
        if rows.scores is None:
            return rows, scores
        scored = np.flatnonzero(~gaps_in(rows.scores[:, 0]))
        given = rows.scores[scored].tolist()
        if not (self._has_model_file or signature.has_plain_scores):  # It was given logits or decisions.
            given = as_production_scores(given, signature)
        for at, score in zip(scored.tolist(), given, strict=True):
            try:
                self.version.comparer.production_output(score)
                scores[at] = score
            except DataError:
                is_label = not self._has_model_file and signature.reading == "labels"
                faults[int(rows.numbers[at])] = _BAD_LABEL if is_label else _BAD_SCORE
        return rows.with_faults(faults), scores

    def _may_be_wanted(self, scores: Any, oracle: Oracle) -> np.ndarray:
        """A row is passed over only if its class is known, and neither the model file nor production says `only`."""
        tree = self.version.tree
        if self.options.only is None or not tree.classes:
            return np.ones(len(scores), dtype=bool)
        production = self.version.comparer.production_outputs(_if_any(scores), len(scores))
        answers = [production, *([] if oracle.outputs is None else [oracle.outputs])]
        is_known = ~np.isnan(answers).any(axis=2)
        says_only = np.array([*map(tree.class_indices, answers)]) == tree.classes.index(self.options.only)
        return np.asarray((is_known & says_only).any(axis=0) | ~is_known.any(axis=0))

    def _tally(self, recorded: Recorded, *, skipped: int, rejected: int) -> Tally:
        agrees, count = recorded.figure("agrees"), len(recorded.records)
        is_from_tree = self._explainer.attributor is None
        return Tally(
            explained=count,
            skipped=skipped,
            rejected=rejected,
            unanswered=int((agrees < 0).sum()),
            mismatched=int((recorded.figure("matches") == 0).sum()),
            from_tree=count * is_from_tree,
            doubtful=int((agrees == 0).sum()) * is_from_tree,
            needs_review=np.count_nonzero(recorded.figure("review")),
        )


def _if_any(scores: Any) -> list[Any] | None:
    return list(scores) if any(scores) else None
