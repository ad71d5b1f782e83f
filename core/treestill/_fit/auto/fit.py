"""`auto`: one linear leaf if that is exact, and otherwise a scorecard."""

from dataclasses import replace

import numpy as np

from treestill._base.arrays import Indices
from treestill._base.config import DEFAULT_SIZE, Config
from treestill._fit.auto.linear import exact_linear_leaf
from treestill._fit.growth.grower import Progress
from treestill._fit.growth.node import Node
from treestill._fit.growth.sample import Sample
from treestill._fit.scorecard.confirming import Confirmer
from treestill._fit.scorecard.fit import Scorecard
from treestill._fit.tuning.losses import Loss
from treestill._fit.tuning.rounding import rounded
from treestill._fit.tuning.sizing import READABLE_LEAVES, CurvePoint, Recipe, Validation
from treestill._tree.frozen import FrozenTree

_WEIGHT_OF_A_REAL_ROW = 2.0
_TRIAL, _TRIAL_SIZE, _TRIAL_LEAVES = Recipe(search_rows=3_000, refines=False), 40, 2
# The product's loss over the sum's. A sum is the plainer, unless it goes below zero where the black box never does.
_CLEARLY_BETTER, _AS_GOOD = 0.85, 1.05


def grow_auto(
    sample: Sample,
    parents: Indices,
    config: Config,
    recipe: Recipe,
    progress: Progress,
    base: FrozenTree | None,
    originals: Indices | None,
    confirmer: Confirmer | None,
) -> tuple[Node, list[CurvePoint], list[float]]:
    """Return the tree, on the link that `sample` has, the fidelity of each size tried, and its splits' strengths.

    `parents` are those of the sample's synthetic rows. `config` must be resolved. `base` is a tree whose shape to keep.
    """
    sample = replace(sample, weight=np.where(sample.all_rows < sample.n_real, _WEIGHT_OF_A_REAL_ROW, 1.0))
    rows = round(
        recipe.search_rows * max((config.max_leaves or 0) / READABLE_LEAVES, (config.max_size or 0) / DEFAULT_SIZE, 1)
    )
    validation = Validation(sample, parents, rows, config.seed, originals)
    if linear := _as_linear_model(sample, config):
        return linear, [validation.curve_point(linear, chosen=True, clamps=False)], []
    scorecard = Scorecard(sample, validation, config, recipe, progress, base, confirmer)
    return *scorecard.grow(), scorecard.strengths


def is_a_product(sample: Sample, parents: Indices, config: Config, progress: Progress) -> bool:
    """Tell whether positive outputs suit the log link, from a small tree on each scale. No limit on size affects it."""
    if sample.outputs[: sample.n_real].min() <= 0 or not np.ptp(sample.outputs, axis=0).any():
        return False
    config = config.model_copy(update={"max_size": _TRIAL_SIZE, "max_leaves": _TRIAL_LEAVES, "max_terms": None})

    def trial(scaled: Sample) -> tuple[float, bool]:
        validation = Validation(scaled, parents, _TRIAL.search_rows, config.seed)
        if _as_linear_model(validation.search.take(np.flatnonzero(validation.search.weights)), config):
            return 0.0, False
        return Scorecard(scaled, validation, config, _TRIAL, lambda _: progress(0.0), None).trial()

    as_a_sum, goes_negative = trial(sample)
    bar = (_AS_GOOD if goes_negative else _CLEARLY_BETTER) * as_a_sum
    return bar > 0 and trial(replace(sample.on_logs(), weight=None))[0] < bar


def _as_linear_model(sample: Sample, config: Config) -> Node | None:
    loss = Loss(sample)
    fit = exact_linear_leaf(sample, loss)
    if fit is None or any(len(fit.terms) > most for most in (config.max_terms, config.max_size) if most is not None):
        return None
    root = Node(sample.all_rows, sample.n_real)
    root.fit = rounded(sample, loss, fit)
    root.stop("exact_fit")
    return root
