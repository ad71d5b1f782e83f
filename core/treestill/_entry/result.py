"""What `distill` gives."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from treestill._attribute.counterfactuals.request import CounterfactualRequest
from treestill._attribute.preparing import Prepared
from treestill._attribute.walks import Walker
from treestill._base.errors import DataError
from treestill._base.limits import Limits
from treestill._blackbox.signature import BlackBox, Signature
from treestill._drift.histograms import Histograms
from treestill._entry.tree import Tree, frozen_of
from treestill._explain.codes import ReasonTable
from treestill._explain.explainer import Asked, Explainer, Oracle
from treestill._explain.reasons import DIRECTIONS
from treestill._explain.shapes import ExplanationBody
from treestill._report.shapes import FidelityReport
from treestill._tables.instances import InstanceReader
from treestill._tree.document import Label

_NOT_KEPT = "The black box was not asked, as it was not kept when this result was pickled."


@dataclass
class Sources:
    """What explanations are made from besides the tree. `reopen` gives the black box, which is closed at first."""

    prepared: Prepared | None = None
    reopen: Callable[[], BlackBox] | None = None
    limits: Limits = field(default_factory=Limits)
    is_callable: bool = False
    histograms: Histograms | None = None

    @cached_property
    def black_box(self) -> BlackBox | None:
        return self.reopen() if self.reopen else None

    @cached_property
    def walker(self) -> Walker | None:
        return self.prepared.attributor.walker(self.prepared.background) if self.prepared else None

    def __reduce__(self) -> tuple[Any, ...]:
        """A callable may not pickle, and a result must. Then the proxy answers alone."""
        return Sources, (self.prepared, None if self.is_callable else self.reopen, self.limits)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


@dataclass(frozen=True)
class Distillation:
    """What `distill` gives. `fidelity`, `config` and `provenance` are plain JSON values."""

    tree: Tree
    fidelity: FidelityReport = field(repr=False)
    warnings: list[str]
    config: dict[str, Any] = field(repr=False)
    provenance: dict[str, Any] = field(repr=False)
    signature: Signature = field(repr=False)
    _sources: Sources = field(repr=False, compare=False)

    def explain(
        self,
        rows: Any,
        *,
        calls: int | None = None,
        reasons_for: Label | None = None,
        counterfactuals: Mapping[str, Any] | None = None,
        black_box: bool = True,
        production_scores: Sequence[float | Sequence[float] | None] | None = None,
        reason_codes: Mapping[str, Any] | None = None,
    ) -> list[ExplanationBody]:
        """Explain each row as the service would, less the fields of storage. docs/reasons.md has the arguments.

        `rows` is a data frame, a list of `{feature: value}` records or of lists, an array, or one record.
        """
        sources, records = sources_of(self), _records(rows)
        if production_scores is not None and len(production_scores) != len(records):
            raise DataError(f"There are {len(records)} rows but {len(production_scores)} production_scores.")
        wishes = None if counterfactuals is None else CounterfactualRequest.parse(counterfactuals)
        asked = Asked(
            reasons_for=reasons_for,
            production_scores=None if production_scores is None else np.asarray(production_scores, object).tolist(),
            calls=calls.item() if isinstance(calls, np.generic) else calls,
            counterfactuals=wishes and wishes.without(self.signature.unused_columns),
            table=None if reason_codes is None else self._table(reason_codes),
        )
        attributor = sources.prepared.attributor if sources.prepared else None
        explainer = Explainer(frozen_of(self.tree), self.fidelity, self.signature.columns, attributor)
        explainer.check(asked, with_black_box=black_box)
        limits = replace(sources.limits, instances=len(records) + 1)
        instances = InstanceReader(self.signature.columns, limits, self.signature.full_row).read(records)
        if not records:
            return []
        oracle, is_asked = Oracle(walker=sources.walker), black_box and not self.signature.score_columns
        if is_asked and sources.black_box:
            oracle = explainer.consult(sources.black_box.predict, instances.columns, sources.walker)
        elif is_asked:
            oracle = replace(oracle, failures=dict.fromkeys(range(len(records)), _NOT_KEPT))
        explainer.check_spelling(instances, asked, oracle)
        wording = explainer.format.wording(asked.table)
        return [
            body for _, facts in explainer.in_parts(instances, asked, oracle) for body in wording.explanations(facts)
        ]

    def _table(self, document: Mapping[str, Any]) -> ReasonTable:
        table = ReasonTable.parse(document)
        groups = self.config.get("feature_groups") or ()
        table.require_columns([*self.tree.feature_names, *groups, *self.signature.unused_columns])
        table.require_subject(self.tree.classes or DIRECTIONS)
        return table


def sources_of(distillation: Distillation) -> Sources:
    return distillation._sources  # noqa: SLF001


def _records(rows: Any) -> list[Any]:
    if isinstance(rows, pd.Series):
        rows = rows.to_frame().T
    elif isinstance(rows, Mapping):
        rows = pd.DataFrame(rows) if all(np.ndim(cells) for cells in rows.values()) else [rows]
    if isinstance(rows, pd.DataFrame):
        rows = rows.reset_index([label for label in rows.index.names if label is not None and label not in rows])
        return list(rows.astype(object).where(rows.notna(), None).rename(columns=str).to_dict("records"))
    if isinstance(rows, str | bytes | os.PathLike) or not isinstance(rows, Iterable):
        raise DataError(f"The rows to explain must be a data frame, records or an array, not {type(rows).__name__}.")
    return list(rows)
