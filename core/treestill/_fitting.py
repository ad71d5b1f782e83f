"""From labelled rows to a frozen tree: the one entry that the estimators and `distill` share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from typing_extensions import TypedDict

from treestill._algorithms.catalogue import grow_published
from treestill._arrays import Columns, Floats
from treestill._config import Config
from treestill._errors import DataError
from treestill._growth.design import Design
from treestill._growth.freeze import freeze
from treestill._growth.grower import Progress
from treestill._growth.sample import Sample
from treestill._growth.schema import LARGEST_MAGNITUDE, Schema
from treestill._growth.threads import one_blas_thread
from treestill._leaves.linear import linear_terms
from treestill._tree.encoding import encode
from treestill._tree.links import apply_link
from treestill._tree.tree import Tree

_ROWS_TO_CHOOSE_A_SCALE = 20_000
_MOST_CERTAIN_ROWS = 0.05


class CurvePoint(TypedDict):
    leaves: int
    terms: int
    r2: float | None
    chosen: bool


@dataclass(frozen=True)
class Fitted:
    tree: Tree
    curve: list[CurvePoint] = field(default_factory=list)
    synthetic_rows: int = 0
    settings: dict[str, Any] = field(default_factory=dict)


def fit_tree(
    columns: Columns | Floats,
    outputs: Floats,
    schema: Schema,
    config: Config,
    *,
    black_box: Callable[[Columns], Floats] | None = None,
    progress: Progress | None = None,
) -> Fitted:
    """Fit a tree to exactly these rows, in their order. `outputs` is (rows, outputs).

    An all-numeric table may come as a float64 matrix, which is then not copied.
    """
    if not len(outputs):
        raise DataError("There are no rows to fit a tree to.")
    if not np.abs(outputs).max() <= LARGEST_MAGNITUDE:
        raise DataError("The outputs to fit must be finite and below 1e60.")
    config = config.resolved()
    if config.algorithm == "auto":
        config = config.model_copy(update={"max_leaves": config.max_leaves or 8})
    with one_blas_thread():
        sample = Sample.create(schema, encode(schema.features, columns), outputs, config)
        if schema.classes is not None and config.leaf != "constant":
            sample = _on_better_scale(sample)
        root = grow_published(sample, config, progress or (lambda share: None))
        return Fitted(freeze(root, sample, config))


def _on_better_scale(sample: Sample) -> Sample:
    """Fit a classifier on log-odds if one linear model gets closer to its probabilities that way."""
    if (sample.outputs.max(axis=1) == 1).mean() > _MOST_CERTAIN_ROWS:
        return sample
    rows = np.arange(0, len(sample.x), 1 + len(sample.x) // _ROWS_TO_CHOOSE_A_SCALE)
    terms = linear_terms(sample, rows)

    def error(scaled: Sample) -> float:
        scores = Design(scaled, rows, terms).least_squares().scores(scaled.x, rows)
        return float(((apply_link(scaled.link, scores) - scaled.outputs[rows]) ** 2).sum())

    return min(sample, sample.on_log_odds(), key=error)
