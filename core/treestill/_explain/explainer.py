"""Explains rows in the newest format, with as much of the black box as a request may use."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from treestill._base.arrays import take
from treestill._base.config import MOST_ATTRIBUTION_CALLS
from treestill._base.errors import NO_MODEL_FILE, DataError, ModelError
from treestill._explain.attributor import Ask, Attributed, Attributor, Corrector
from treestill._explain.codes import ReasonTable
from treestill._explain.counterfactuals import CounterfactualSearch
from treestill._explain.format_2 import Format2
from treestill._explain.shapes import ExplanationBody
from treestill._explain.unseen_levels import warned_once
from treestill._explain.walks import Walker
from treestill._explain.wishes import CounterfactualRequest
from treestill._inputs.tables.instances import Instances
from treestill._tree.document import Label
from treestill._tree.frozen import FrozenTree

TARGET_ALREADY_MET = "The row already meets the counterfactuals' target, so nothing need change."
_PROXY_ALONE = "The black box did not correct these attributions, so their errors are wider."
_BELOW_ZERO = (
    "The tree gives a negative output here, which the black box never did on the reference rows. If it cannot be "
    'negative, distil it again with link = "log".'
)


@dataclass(frozen=True, kw_only=True)
class Asked:
    """What a request wants of each of its rows. Null `calls` is the version's own budget."""

    reasons_for: Label | None = None
    production_scores: Sequence[float | Sequence[float] | None] | None = None
    calls: int | None = None
    counterfactuals: CounterfactualRequest | None = None
    table: ReasonTable | None = None


@dataclass(frozen=True, kw_only=True)
class Oracle:
    """What there is of the black box: its `outputs` for the rows or its `failure`, and the means to ask it more.

    `walker` is None once the background rows have been purged. `deadline` is by `time.monotonic`.
    """

    outputs: Sequence[Sequence[float]] | None = None
    failure: str | None = None
    ask: Ask | None = None
    walker: Walker | None = None
    deadline: float = math.inf


class Explainer:
    """One version's explanations. A version without a proxy has no `attributor`. Safe to share between threads."""

    def __init__(self, tree: FrozenTree, wording: Format2, attributor: Attributor | None) -> None:
        self._tree, self.attributor = tree, attributor
        self._format = wording

    def calls_for(self, asked: Asked) -> int:
        if self.attributor is None:
            return 0
        return self.attributor.calls if asked.calls is None else asked.calls

    def check(self, asked: Asked, *, with_black_box: bool) -> None:
        """Refuse what cannot be answered, before anything is asked of the black box."""
        if asked.calls is not None and (type(asked.calls) is not int or not 0 <= asked.calls <= MOST_ATTRIBUTION_CALLS):
            limit = f"from 0 to {MOST_ATTRIBUTION_CALLS:,}"
            raise DataError(f"calls must be a whole number {limit}, not {asked.calls!r:.40}.", "invalid_request")
        if asked.counterfactuals is not None:
            if not self._format.has_model_file:
                raise DataError(
                    f"Each counterfactual is confirmed on the black box. {NO_MODEL_FILE}", "invalid_request"
                )
            if not with_black_box:
                detail = "Each counterfactual is confirmed on the black box, so they cannot be had without it."
                raise DataError(detail, "invalid_request")
            self._search(asked.counterfactuals, None)

    def _attribute(
        self, instances: Instances, asked: Asked, oracle: Oracle
    ) -> Iterable[Attributed | tuple[None, None]]:
        if self.attributor is None:
            return repeat((None, None))
        corrector = None
        if oracle.walker and oracle.ask:
            corrector = Corrector(oracle.walker, oracle.ask, self.calls_for(asked), oracle.deadline)
        return self.attributor.attribute(
            instances.rows, None if oracle.outputs is None else np.array(oracle.outputs), corrector
        )

    def explain(
        self, instances: Instances, asked: Asked, oracle: Oracle, ready: Iterable[Attributed] | None = None
    ) -> Iterator[ExplanationBody]:
        """`ready` are the rows' attributions, if they have been found together with other requests'."""
        attributor, calls = self.attributor, self.calls_for(asked)
        attributed = self._attribute(instances, asked, oracle) if ready is None else ready
        search = asked.counterfactuals and self._search(asked.counterfactuals, oracle.walker)
        for index, (row, (attributions, shortfall)) in enumerate(zip(instances.rows, attributed, strict=False)):
            try:
                body = self._format.explain(
                    row,
                    oracle.outputs[index] if oracle.outputs else None,
                    failure=oracle.failure,
                    reasons_for=asked.reasons_for,
                    production=asked.production_scores[index] if asked.production_scores else None,
                    warnings=instances.warnings[index],
                    attributions=attributions,
                    table=asked.table,
                    lone_class=attributor.lone_class if attributor else None,
                )
            except DataError as error:
                raise DataError(f"instances[{index}]: {error}", error.code) from None
            if instances.warnings[index]:
                body["warnings"] = warned_once(body["warnings"], row)
            if self._format.is_below_zero(body):
                body["warnings"].append(_BELOW_ZERO)
            if calls and body["black_box"] and oracle.walker is None:
                shortfall = "The version's background rows have been purged."
            if shortfall:
                body["warnings"].append(f"{_PROXY_ALONE} {shortfall}")
            if attributor:
                body["warnings"] += attributor.cautions
            if search:
                _add_counterfactuals(body, search, instances, index, oracle)
            yield body

    def _search(self, request: CounterfactualRequest, walker: Walker | None) -> CounterfactualSearch:
        if self.attributor is None:
            detail = "This version has no proxy to search for counterfactuals on. Distil the model again."
            raise DataError(detail, "invalid_request")
        return CounterfactualSearch(self._tree, self.attributor, request, walker.background if walker else None)


def _add_counterfactuals(
    body: ExplanationBody, search: CounterfactualSearch, instances: Instances, index: int, oracle: Oracle
) -> None:
    """Null says that there was no search, and an empty list that it found nothing."""
    body["counterfactuals"] = None
    if body["black_box"] is None or oracle.ask is None:
        body["warnings"].append("No counterfactual was sought, since the black box gave no answer.")
    elif time.monotonic() > oracle.deadline:
        body["warnings"].append("No counterfactual was sought, since the request ran out of time. Send fewer rows.")
    elif search.is_met(body["black_box"]["output"]):
        body["counterfactuals"] = []
        body["warnings"].append(TARGET_ALREADY_MET)
    else:
        cells = take(instances.columns, slice(index, index + 1))
        try:
            body["counterfactuals"] = search.find(instances.rows[index], cells, body["black_box"]["output"], oracle.ask)
        except ModelError as error:
            body["warnings"].append(f"The search for counterfactuals failed. {error}")
