"""From labelled rows to a frozen tree: the one entry that the estimators and `distill` share."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from treestill._base.arrays import Columns, Floats, Indices
from treestill._base.config import Config
from treestill._base.errors import DataError
from treestill._fit.auto.fit import grow_auto, is_a_product
from treestill._fit.auto.stand_ins import stand_ins
from treestill._fit.growth.design import Design
from treestill._fit.growth.freeze import freeze
from treestill._fit.growth.grower import Progress
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.synthetic import add_synthetic_rows
from treestill._fit.growth.threads import one_blas_thread
from treestill._fit.leaves.linear import linear_terms
from treestill._fit.positive import check_link, level_on_logs
from treestill._fit.published.catalogue import grow_published
from treestill._fit.scorecard.confirming import Confirmer
from treestill._fit.tuning.sizing import CurvePoint, Recipe
from treestill._tables.schema import LARGEST_MAGNITUDE, Schema
from treestill._tree.encoding import encode
from treestill._tree.frozen import FrozenTree
from treestill._tree.links import apply_link

_ROWS_TO_CHOOSE_A_SCALE = 20_000
_MOST_CERTAIN_ROWS = 0.05
_SHARE_OF_THE_TIME_ASKING = 0.2


@dataclass(frozen=True)
class Fitted:
    tree: FrozenTree
    curve: list[CurvePoint] = field(default_factory=list)
    synthetic_rows: int = 0
    settings: dict[str, Any] = field(default_factory=dict)
    strengths: dict[int, float] = field(default_factory=dict)  # by node: how much of a split the black box confirms


def fit_tree(
    columns: Columns | Floats,
    outputs: Floats,
    schema: Schema,
    config: Config,
    *,
    black_box: Callable[[Columns], Floats] | None = None,
    progress: Progress | None = None,
    recipe: Recipe = Recipe(),  # noqa: B008 - it is immutable
    base: FrozenTree | None = None,
    originals: Indices | None = None,
) -> Fitted:
    """Fit a tree to exactly these rows, in their order. `outputs` is (rows, outputs).

    An all-numeric table may come as a float64 matrix, which is then not copied. `base` is the tree that
    `keep_shape` starts from. `originals` gives the row that each is a copy of, if the table has copies.
    """
    if not len(outputs):
        raise DataError("There are no rows to fit a tree to.")
    if not np.abs(outputs).max() <= LARGEST_MAGNITUDE:
        raise DataError("The outputs to fit must be finite and below 1e60.")
    config, report = config.resolved(), progress or (lambda share: None)
    check_link(config.link, outputs, schema)
    is_scorecard = config.algorithm == "auto" and config.leaf == "sparse"
    with one_blas_thread():
        sample = Sample.create(schema, encode(schema.features, columns), outputs, config)
        parents: Indices = np.empty((0, 2), dtype=np.int64)
        avoided: set[int] = set()
        if black_box and config.synthetic_rows and isinstance(columns, dict):
            if config.algorithm == "auto" and config.split_features is None:
                avoided = stand_ins(sample, columns, black_box, config.seed)
                sample = replace(sample, split_columns=tuple(j for j in sample.split_columns if j not in avoided))
            asking, report = _part(report, 0, _SHARE_OF_THE_TIME_ASKING), _part(report, _SHARE_OF_THE_TIME_ASKING, 1)
            sample, parents = add_synthetic_rows(sample, columns, black_box, config.synthetic_rows, config.seed, asking)
        base, is_log = base if config.keep_shape else None, config.link == "log"
        if config.link is None and is_scorecard and schema.classes is None:
            is_log = (
                base.document["link"] == "log" and outputs.min() > 0
                if base
                else is_a_product(sample, parents, config, report)
            )
        if is_log:
            sample = replace(sample, outputs=np.maximum(sample.outputs, 0.0))
            # A constant leaf is a mean on either link, so its splits are best found on the outputs themselves.
            sample = sample if config.leaf == "constant" else sample.on_logs()
        elif len(schema.classes or ()) > 1 and config.leaf != "constant":
            # Only `auto`'s sparse leaves are fitted to the probabilities themselves, which suits any black box.
            sample = sample.on_log_odds() if is_scorecard else _on_better_scale(sample)

        curve: list[CurvePoint] = []
        strengths: list[float] = []
        settings: dict[str, Any] = {}
        if config.algorithm == "auto":
            settings["stand_ins"] = [schema.features[column]["name"] for column in sorted(avoided)]
        if is_scorecard:
            confirmer = None
            if black_box and isinstance(columns, dict) and not config.score_columns:
                confirmer = Confirmer(sample, columns, black_box, config.seed)
            root, curve, strengths = grow_auto(sample, parents, config, recipe, report, base, originals, confirmer)
            if base:
                settings["shape_from"] = base.sha256
        else:
            root = grow_published(sample, config, report)
        if is_log and not is_scorecard:
            sample = sample.on_logs()
            level_on_logs(root, sample)
        tree = freeze(root, sample, config)
        splits = (node_id for node_id, node in tree.nodes.items() if "split" in node)
        return Fitted(tree, curve, len(parents), settings, dict(zip(splits, strengths, strict=False)))


def _part(progress: Progress, start: float, end: float) -> Progress:
    return lambda share: progress(start + (end - start) * share)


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
