"""Explains one part of a batch, as a request with the same rows would."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from treestill._base import Columns, DataError, Floats, ModelError, quoted, take
from treestill._explain import (
    Asked,
    Explainer,
    ExplanationBody,
    Oracle,
    ReasonTable,
    Walker,
    load_attributor,
    load_background,
)
from treestill._inputs import FileRow, score_matches
from treestill._tree import Label
from treestill_service._actions.reopen import local_copy
from treestill_service._base.batches import BatchOptions, Rejection, Tally
from treestill_service._jobs.children import Workshop
from treestill_service._serving.catalogue import ServedVersion
from treestill_service._serving.decisions import warn_of_second_rows
from treestill_service._serving.explaining import Question, write_up
from treestill_service._store.artefacts import BACKGROUND, PROXY, find_artefact, has_artefact
from treestill_service._store.batches import PartResult
from treestill_service._store.versions import resolve

# A part is held in memory, holds SQLite's one writer while it is stored, and is lost with a killed worker.
_MOST_ROWS, _MOST_CELLS, _MOST_CALLS = 500, 20_000, 200_000
_BAD_SCORE = "Its production score is not one that the model can give. Probabilities are from 0 to 1, and add up to 1."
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
        from treestill._inputs import reopen  # Its readers are slow to import.

        self.version, self.options = version, options
        self._database, stored, limits = workshop.database, version.stored, workshop.settings.limits
        self._question = Question(instances=(), asked_by=asked_by, stamp=stamp)
        self._asked = Asked(reasons_for=options.reasons_for, calls=options.calls, table=table)
        self._names = [column.name for column in version.signature.columns]
        with self._database.read() as connection:
            proxy, background = (find_artefact(connection, stored.id, kind) for kind in (PROXY, BACKGROUND))
        attributor = load_attributor(proxy.content) if proxy else None
        self._explainer = Explainer(version.tree, version.wording, attributor)
        calls = self._explainer.calls_for(self._asked)
        self._walker = None
        if attributor and background and calls:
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
        rows = self._with_checked_spelling(rows)
        rejections = [Rejection(row=row.number, prediction_id=row.id, detail=row.fault) for row in rows if row.fault]
        rows = [row for row in rows if not row.fault]
        instances = [dict(zip(self._names, row.values, strict=True)) for row in rows]
        typed = self.version.reader.read(instances)
        outputs = self._outputs(typed.columns).tolist() if rows and self._has_model_file else None
        if self.options.only is not None:
            kept = [at for at, row in enumerate(rows) if self._may_be_wanted(row, outputs and outputs[at])]
            rows, instances = [rows[at] for at in kept], [instances[at] for at in kept]
            typed, outputs = self.version.reader.read(instances), outputs and [outputs[at] for at in kept]

        asked = replace(self._asked, production_scores=[row.scores for row in rows])
        oracle = Oracle(outputs=outputs, ask=self._box.predict, walker=self._walker)
        bodies = list(self._explainer.explain(typed, asked, oracle))
        question = replace(self._question, instances=instances, prediction_ids=[row.id for row in rows])
        answers = write_up(self.version, question, iter(bodies))
        warn_of_second_rows(self._database, [answers])
        tally = _tally(bodies, skipped=len(part) - len(rows) - len(rejections), rejected=len(rejections))
        return PartResult(answers=answers, row_numbers=[row.number for row in rows], rejections=rejections, tally=tally)

    def scores_match(self, rows: Sequence[FileRow]) -> list[bool | None]:
        """Say of each row whether the model file gives it production's score, or None if that cannot be tried."""
        matches: list[bool | None] = [None] * len(rows)
        if self._has_model_file and (scored := [at for at, row in enumerate(rows) if row.scores]):
            outputs = self._outputs(self.version.reader.read([rows[at].values for at in scored]).columns)
            for at, output in zip(scored, outputs.tolist(), strict=True):
                matches[at] = score_matches(output, rows[at].scores, self.version.wording.same_output)
        return matches

    def _with_checked_spelling(self, rows: list[FileRow]) -> list[FileRow]:
        misspelt = {
            at: found[0]
            for at, row in enumerate(rows)
            if not row.fault
            and (found := self.version.spellcheck.of_row(dict(zip(self._names, row.values, strict=True))))
        }
        for (at, cell), matches in zip(misspelt.items(), self.scores_match([rows[at] for at in misspelt]), strict=True):
            if not matches:
                rows[at] = rows[at]._replace(fault=f"The value of {quoted(cell.column)} {cell.complaint}.")
        return rows

    def _follow_deletions(self) -> None:
        """A withdrawal ends the batch, and a purge takes its background rows."""
        stored = self.version.stored
        with self._database.read() as connection:
            resolve(connection, stored.model, str(stored.version))
            if self._walker and not has_artefact(connection, stored.id, BACKGROUND):
                self._walker = None

    def _with_plain_scores(self, rows: list[FileRow]) -> list[FileRow]:
        """A version with no model file may have been given logits or decisions, and its later files have the same."""
        from treestill._inputs import as_production_scores

        signature = self.version.signature
        if self._has_model_file or signature.has_plain_scores:
            return rows
        plain = iter(as_production_scores([row.scores for row in rows if row.scores], signature))
        return [row._replace(scores=next(plain)) if row.scores else row for row in rows]

    def _with_checked_score(self, row: FileRow) -> FileRow:
        try:
            if row.scores is not None:
                self.version.wording.production_label(row.scores)
        except DataError:
            is_label = not self._has_model_file and self.version.signature.reading == "labels"
            return row._replace(fault=_BAD_LABEL if is_label else _BAD_SCORE)
        return row

    def _outputs(self, columns: Columns) -> Floats:
        """A row that the model fails on gets NaN, and costs no other its answer. A hang or a crash ends the batch."""
        count = len(next(iter(columns.values())))
        try:
            return self._box.predict(columns)
        except ModelError as error:
            if error.code != "model_failed":
                raise
        if count == 1:
            return np.full((1, len(self.version.signature.output_names)), np.nan)
        halves = (slice(count // 2), slice(count // 2, None))
        return np.concatenate([self._outputs(take(columns, half)) for half in halves])

    def _may_be_wanted(self, row: FileRow, output: Sequence[float] | None) -> bool:
        """A row is passed over only if its class is known, and neither the model file nor production says `only`."""
        labels: list[Label | None] = [self.version.wording.production_label(row.scores)] if row.scores else []
        if output and np.isfinite(output).all():
            labels.append(self.version.tree.label(output))
        return not labels or self.options.only in labels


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
