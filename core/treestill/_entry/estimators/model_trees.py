"""Trees with a model in each leaf, by any algorithm."""

from typing import Any

from treestill._base.config import Algorithm, LeafKind
from treestill._entry.estimators.base import TreeClassifier, TreeRegressor


class _ModelTreeSettings:
    def __init__(
        self,
        algorithm: Algorithm = "auto",
        *,
        leaf: LeafKind | None = None,
        max_leaves: int | None = None,
        max_terms: int | None = None,
        max_depth: int | None = None,
        min_samples_leaf: int | None = None,
        gamma: float = 0.05,
        alpha: float = 0.05,
        r2_stop: float = 1.0,
        max_df: int | None = None,
        pruning: str = "gamma",
        split_features: Any = None,
        leaf_features: Any = None,
        categorical: Any = None,
        cutoff: float = 0.5,
        seed: int = 0,
        max_size: int | None = None,
        link: str | None = None,
    ) -> None:
        self.algorithm = algorithm
        self.leaf = leaf
        self.max_leaves = max_leaves
        self.max_terms = max_terms
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.gamma = gamma
        self.alpha = alpha
        self.r2_stop = r2_stop
        self.max_df = max_df
        self.pruning = pruning
        self.split_features = split_features
        self.leaf_features = leaf_features
        self.categorical = categorical
        self.cutoff = cutoff
        self.seed = seed
        self.max_size = max_size
        self.link = link


class ModelTreeRegressor(_ModelTreeSettings, TreeRegressor):
    """A regression tree with a small model in each leaf, for one output or several.

    The parameters are the config keys of the same names; None means the algorithm's own default.
    `split_features`, `leaf_features` and `categorical` take column names or positions.
    `cutoff` concerns classifiers only, and `link` regressors. After `fit`, `tree_` is the `Tree`.
    """


class ModelTreeClassifier(_ModelTreeSettings, TreeClassifier):
    """A classification tree with a small model of the class probabilities in each leaf.

    The parameters are those of `ModelTreeRegressor`. After `fit`, `tree_` is the `Tree`.
    """
