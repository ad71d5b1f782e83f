"""`auto`: one linear leaf if that is exact, and otherwise a scorecard."""

from dataclasses import replace

import numpy as np

from treestill._base.arrays import Indices
from treestill._base.config import Config
from treestill._fit.auto.linear import exact_linear_leaf
from treestill._fit.growth.grower import Progress
from treestill._fit.growth.node import Node
from treestill._fit.growth.sample import Sample
from treestill._fit.scorecard.fit import Scorecard
from treestill._fit.tuning.losses import Loss
from treestill._fit.tuning.rounding import rounded
from treestill._fit.tuning.sizing import READABLE_LEAVES, CurvePoint, Recipe, Validation
from treestill._tree.frozen import FrozenTree

_WEIGHT_OF_A_REAL_ROW = 2.0


def grow_auto(
    sample: Sample,
    parents: Indices,
    config: Config,
    recipe: Recipe,
    progress: Progress,
    base: FrozenTree | None,
    originals: Indices | None,
) -> tuple[Node, list[CurvePoint]]:
    """Return the tree, on the link that `sample` has, and the validation fidelity of each size that was tried.

    `parents` are those of the sample's synthetic rows. `config` must be resolved. `base` is a tree whose shape to keep.
    """
    sample = replace(sample, weight=np.where(sample.all_rows < sample.n_real, _WEIGHT_OF_A_REAL_ROW, 1.0))
    rows = recipe.search_rows * max(config.max_leaves or 0, READABLE_LEAVES) // READABLE_LEAVES
    validation = Validation(sample, parents, rows, config.seed, originals)
    if linear := _as_linear_model(sample, config):
        return linear, [validation.curve_point(linear, chosen=True, clamps=False)]
    return Scorecard(sample, validation, config, recipe, progress, base).grow()


def _as_linear_model(sample: Sample, config: Config) -> Node | None:
    loss = Loss(sample)
    fit = exact_linear_leaf(sample, loss)
    if fit is None or any(len(fit.terms) > most for most in (config.max_terms, config.max_size) if most is not None):
        return None
    root = Node(sample.all_rows, sample.n_real)
    root.fit = rounded(sample, loss, fit)
    root.stop("exact_fit")
    return root
