"""The one path from typed rows to their facts, for a request, a file, the library and a replay alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from treestill._attribute.attributed import Method
from treestill._attribute.attributor import Ask, Attributor, Means
from treestill._attribute.counterfactuals.request import CounterfactualRequest
from treestill._attribute.counterfactuals.search import CounterfactualSearch
from treestill._attribute.walks import Walker
from treestill._base.arrays import Columns, Floats, Mask, Row, take
from treestill._base.config import MOST_ATTRIBUTION_CALLS
from treestill._base.errors import NO_MODEL_FILE, DataError, LimitError, ModelError
from treestill._explain.codes import ReasonTable
from treestill._explain.comparing import Score
from treestill._explain.facts import Facts, Remarks
from treestill._explain.figures import TARGET_ALREADY_MET
from treestill._explain.format_3 import Format3
from treestill._explain.shapes import Trust
from treestill._tables.column import Column
from treestill._tables.instances import Instances
from treestill._tables.misspellings import Spellcheck
from treestill._tree.document import Label
from treestill._tree.frozen import FrozenTree

_CELLS_AT_ONCE = 12_000
_CHARACTERS_A_CALL = 1000  # A call carries its row's texts, so one with a long text counts as many.
_PURGED = "The version's background rows have been purged, so these attributions have wider errors."


@dataclass(frozen=True, kw_only=True)
class Asked:
    """What a request wants of each of its rows. Null `calls` is the version's own budget."""

    reasons_for: Label | None = None
    production_scores: Sequence[Score | None] | None = None
    calls: int | None = None
    counterfactuals: CounterfactualRequest | None = None
    table: ReasonTable | None = None
    wary: bool = True  # False replays format 2, which trusted the proxy on any row.


@dataclass(frozen=True, kw_only=True)
class Oracle:
    """What there is of the black box: its `outputs` for the rows, and the means to `ask` it more.

    `failures` has what it said of the rows that it failed on. `walker` is None once the background has been purged.
    """

    outputs: Floats | None = None
    failures: Mapping[int, str] = field(default_factory=dict)
    ask: Ask | None = None
    walker: Walker | None = None


class Explainer:
    """One version's explanations. A version without a proxy has no `attributor`. Safe to share between threads."""

    def __init__(
        self, tree: FrozenTree, report: Trust, columns: Sequence[Column], attributor: Attributor | None
    ) -> None:
        self._tree, self.attributor = tree, attributor
        self._spellcheck = Spellcheck(columns, tree.features)
        self.format = Format3(tree, report, attributor.legend if attributor else None)
        self._width = len(report["spread"])

    def calls_for(self, asked: Asked) -> int:
        if self.attributor is None:
            return 0
        return self.attributor.calls if asked.calls is None else asked.calls

    def check(self, asked: Asked, *, with_black_box: bool) -> None:
        """Refuse what cannot be answered, before anything is asked of the black box."""
        if asked.calls is not None and (type(asked.calls) is not int or not 0 <= asked.calls <= MOST_ATTRIBUTION_CALLS):
            limit = f"from 0 to {MOST_ATTRIBUTION_CALLS:,}"
            raise DataError(f"calls must be a whole number {limit}, not {asked.calls!r:.40}.", "invalid_request")
        self.format.comparer.production_outputs(asked.production_scores, len(asked.production_scores or ()))
        if asked.reasons_for is not None:
            self.format.resolve(asked.reasons_for)
        if asked.counterfactuals is not None:
            if not self.format.has_model_file:
                raise DataError(
                    f"Each counterfactual is confirmed on the black box. {NO_MODEL_FILE}", "invalid_request"
                )
            if not with_black_box:
                detail = "Each counterfactual is confirmed on the black box, so they cannot be had without it."
                raise DataError(detail, "invalid_request")
            self._search(asked.counterfactuals, None)

    def consult(self, ask: Ask, columns: Columns, walker: Walker | None) -> Oracle:
        """A row that the model fails on costs no other its answer. A hang or a crash raises `ModelError`."""
        count = len(next(iter(columns.values())))
        outputs, failures, pending = np.full((count, self._width), np.nan), {}, [(0, count)] * bool(count)
        while pending:
            start, end = pending.pop()
            try:
                outputs[start:end] = ask(take(columns, slice(start, end)))
            except ModelError as error:
                if error.code != "model_failed":
                    raise
                if end - start == 1:
                    failures[start] = str(error)
                else:
                    pending += [(start, (start + end) // 2), ((start + end) // 2, end)]
        outputs[~np.isfinite(outputs).all(axis=1)] = np.nan
        return Oracle(outputs=outputs, failures=failures, ask=ask, walker=walker)

    def check_spelling(self, instances: Instances, asked: Asked, oracle: Oracle, decided: Row | None = None) -> None:
        """A misspelt level stands if production's score shows that it saw the same, or if a `decided` row has it."""
        matches = cache(lambda: self.matches(asked.production_scores, oracle, len(instances)))
        self._spellcheck.check_rows(
            instances.columns, lambda row, cell: (decided or {}).get(cell.column) == cell.text or bool(matches()[row])
        )

    def matches(self, scores: Sequence[Score | None] | None, oracle: Oracle, count: int) -> Mask:
        """Whether the black box gives each row its production score."""
        if oracle.outputs is None:
            return np.zeros(count, dtype=bool)
        return self.format.comparer.are_same(oracle.outputs, self.format.comparer.production_outputs(scores, count))

    def check_work(self, instances: Instances, asked: Asked, oracle: Oracle, most: int) -> None:
        """Work is counted before it is done, so that neither the clock nor the load can change an answer."""
        attributor, outputs, calls, count = self.attributor, oracle.outputs, self.calls_for(asked), len(instances)
        if not (attributor and oracle.walker) or outputs is None or count == 1:
            return
        texts = (cell for cells in instances.columns.values() if cells.dtype == object for cell in cells.tolist())
        longest = max((len(text) for text in texts if isinstance(text, str)), default=0)
        weight = 1 + longest // _CHARACTERS_A_CALL
        if count * attributor.most_calls(calls) <= (most := most // weight):
            return
        budgets = np.concatenate(
            [
                attributor.budgets(some.columns, self._tree.encoder(some.columns, len(some)), outputs[part], calls)
                for part, some in _parts(instances)
            ]
        )
        if budgets.sum() > most:
            fitting = max(most // int(budgets.max()), 1)
            cause = f", as a text of {longest:,} characters makes each count as {weight:,}" if weight > 1 else ""
            raise LimitError(
                f"These {count:,} instances need {budgets.sum():,} calls to the black box, and one request may make "
                f"{most:,}{cause}. Send {fitting:,} at a time, or send them as a file, to the version's /batches.",
                most_instances=fitting,
            )

    def in_parts(self, instances: Instances, asked: Asked, oracle: Oracle) -> Iterator[tuple[slice, Facts]]:
        """Yield the facts of a few rows at a time, so that memory does not grow with their number."""
        for part, some in _parts(instances):
            if len(some) == len(instances):
                yield part, self.facts(instances, asked, oracle)
                return
            failures = {row - part.start: why for row, why in oracle.failures.items() if part.start <= row < part.stop}
            own = replace(oracle, outputs=None if oracle.outputs is None else oracle.outputs[part], failures=failures)
            yield part, self.facts(some, replace(asked, production_scores=(asked.production_scores or ())[part]), own)

    def facts(self, instances: Instances, asked: Asked, oracle: Oracle) -> Facts:
        """Raises `ModelError` if the black box fails on a walk or a search: no row gets less than it was due."""
        count, calls = len(instances), self.calls_for(asked)
        rows = self._tree.encoder(instances.columns, count)
        production = self.format.comparer.production_outputs(asked.production_scores, count)
        outputs = np.full((count, self._width), np.nan) if oracle.outputs is None else oracle.outputs
        unanswered = instances.refused if oracle.outputs is None else np.isnan(outputs[:, 0])
        remarks = remarks_on(instances)
        for row, failure in oracle.failures.items():
            remarks[row]["warnings"] = [failure]

        attributed = None
        if self.attributor:
            walks = self.attributor.walks_for(asked.calls)
            means = Means(
                rows=instances.row, walker=oracle.walker, ask=oracle.ask, calls=calls, walks=walks, wary=asked.wary
            )
            attributed = self.attributor.attribute(instances.columns, rows, outputs, means)
            is_short = not oracle.walker and (
                walks or (calls and oracle.ask and Method.EXACT not in attributed.methods)
            )
            cautions = [_PURGED] * bool(is_short) + self.attributor.cautions
            for row in np.flatnonzero(~unanswered).tolist() if cautions else ():
                remarks[row]["warnings"] = [*cautions]
        if asked.counterfactuals:
            search = self._search(asked.counterfactuals, oracle.walker)
            for row, remark in enumerate(remarks):
                _add_counterfactuals(remark, search, instances, row, outputs[row], oracle.ask)
        return self.format.facts(
            instances.columns,
            rows,
            outputs=outputs,
            production=production,
            unanswered=unanswered,
            attributed=attributed,
            remarks=remarks,
            reasons_for=asked.reasons_for,
            table=asked.table,
        )

    def _search(self, request: CounterfactualRequest, walker: Walker | None) -> CounterfactualSearch:
        if self.attributor is None:
            detail = "This version has no proxy to search for counterfactuals on. Distil the model again."
            raise DataError(detail, "invalid_request")
        return CounterfactualSearch(self._tree, self.attributor, request, walker.background if walker else None)


def _parts(instances: Instances) -> Iterator[tuple[slice, Instances]]:
    size = 1 + _CELLS_AT_ONCE // len(instances.columns)
    for start in range(0, len(instances), size):
        part = slice(start, min(start + size, len(instances)))
        yield part, instances if len(instances) <= size else instances.take(part)


def remarks_on(instances: Instances) -> list[Remarks]:
    return [{"cells": instances.warnings[row]} if row in instances.warnings else {} for row in range(len(instances))]


def _add_counterfactuals(
    remarks: Remarks, search: CounterfactualSearch, instances: Instances, row: int, output: Floats, ask: Ask | None
) -> None:
    """Null says that there was no search, and an empty list that it found nothing."""
    if ask is None or np.isnan(output[0]):
        remarks["counterfactuals"] = None
        remarks.setdefault("warnings", []).append("No counterfactual was sought, since the black box gave no answer.")
    elif search.is_met(output.tolist()):
        remarks["counterfactuals"] = []
        remarks.setdefault("warnings", []).append(TARGET_ALREADY_MET)
    else:
        cells = take(instances.columns, slice(row, row + 1))
        remarks["counterfactuals"] = offers = search.find(instances.row(row), cells, output.tolist(), ask)
        if obstacles := search.obstacles(instances.row(row), offers):
            remarks.setdefault("warnings", []).extend(obstacles)
