"""Additive Decision Trees, whose leaves may average several one-split trees."""

from typing import Any

from treestill._entry.estimators.base import TreeClassifier, TreeRegressor


class _AdditiveTreeSettings:
    def __init__(
        self,
        *,
        max_depth: int | None = None,
        min_samples_leaf: int = 6,
        min_samples_split: int = 8,
        max_stumps: int = 5,
        max_leaves: int | None = None,
        max_terms: int | None = None,
        split_features: Any = None,
        leaf_features: Any = None,
        categorical: Any = None,
        cutoff: float = 0.5,
        seed: int = 0,
    ) -> None:
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.min_samples_split = min_samples_split
        self.max_stumps = max_stumps
        self.max_leaves = max_leaves
        self.max_terms = max_terms
        self.split_features = split_features
        self.leaf_features = leaf_features
        self.categorical = categorical
        self.cutoff = cutoff
        self.seed = seed

    def _settings(self: Any) -> dict[str, Any]:
        return {"algorithm": "additive", **self.get_params(deep=False)}


class AdditiveTreeRegressor(_AdditiveTreeSettings, TreeRegressor):
    """A regression tree in which the mean of a few stumps replaces any subtree that is no better.

    The parameters are the config keys of the same names. After `fit`, `tree_` is the `Tree`, and `measures_`
    holds its `complexity` and `path_complexity`.
    """


class AdditiveTreeClassifier(_AdditiveTreeSettings, TreeClassifier):
    """A classification tree in which the mean of a few stumps replaces any subtree that is no better.

    The parameters are those of `AdditiveTreeRegressor`. After `fit`, `tree_` is the `Tree`.
    """

    def explain(self, X: Any, y: Any = None) -> list[Any]:
        """Return each row's explanation, with the `class_counts` at the root, after each step and in each stump."""
        explanations = super().explain(X, y)
        for explanation in explanations:
            for place in (explanation["root"], *explanation["path"], *explanation.get("stumps", ())):
                shares = place.get("mean_output") or place["output"]
                place["class_counts"] = [round(share * place["n"]) for share in shares]
        return explanations
