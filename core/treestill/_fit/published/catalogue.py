"""The published algorithms, and their leaves, by name."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from treestill._base.config import Config
from treestill._fit.growth.grower import Progress, Strategy, grow
from treestill._fit.growth.node import Node
from treestill._fit.growth.sample import Sample
from treestill._fit.leaves.base import LeafModel, term_budget
from treestill._fit.leaves.lasso import LassoLeaf, PolynomialLeaf
from treestill._fit.leaves.linear import ConstantLeaf, LinearLeaf, RidgeLeaf
from treestill._fit.leaves.splines import GamLeaf, SplineLeaf
from treestill._fit.published.additive import grow_additive
from treestill._fit.published.cart import Cart
from treestill._fit.published.ctree import CTree
from treestill._fit.published.guide import Guide
from treestill._fit.published.mob import Mob
from treestill._fit.published.pruning import grow_and_prune
from treestill._fit.published.slim import StreamingSlim
from treestill._fit.scorecard.leaf import SparseLeaf
from treestill._fit.tuning.sizing import READABLE_LEAVES

_STRATEGIES: dict[str, Callable[[Sample, LeafModel, Config], Strategy]] = {
    "slim": StreamingSlim,
    "guide": Guide,
    "mob": Mob,
    "ctree": CTree,
    "cart": Cart,
}
_LEAVES: dict[str | None, Callable[[int | None], LeafModel]] = {
    "constant": lambda _: ConstantLeaf(),
    "linear": LinearLeaf,
    "ridge": RidgeLeaf,
    "lasso": LassoLeaf,
    "polynomial": PolynomialLeaf,
    "spline": SplineLeaf,
    "gam": GamLeaf,
    "sparse": SparseLeaf,
}


def grow_published(sample: Sample, config: Config, progress: Progress) -> Node:
    """Grow, and where the algorithm says so prune, the tree that a resolved config names."""
    if config.algorithm == "auto":  # With another kind of leaf than its own.
        config = config.model_copy(update={"algorithm": "slim", "max_leaves": config.max_leaves or READABLE_LEAVES})
    if config.algorithm == "additive":
        return grow_additive(sample, config, progress)
    if sample.schema.task != "multi_output" or sample.link == "log":
        return _grow_model_based(sample, config, progress)
    units = sample.output_units()
    root = _grow_model_based(replace(sample, target=sample.target / units), config, progress)
    for leaf in root.leaves():
        leaf.fit = replace(leaf.fit, intercept=leaf.fit.intercept * units, coef=leaf.fit.coef * units)
    return root


def _grow_model_based(sample: Sample, config: Config, progress: Progress) -> Node:
    strategy = partial(_STRATEGIES[config.algorithm], sample, _LEAVES[config.leaf](term_budget(config)))
    if config.pruning == "cost_complexity":
        return grow_and_prune(sample, strategy, config, progress)
    return grow(sample, strategy(config), config, progress, in_pairs=True)
