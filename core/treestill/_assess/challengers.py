"""Simpler kinds of model, fitted to the same black box and measured on the same rows as the tree."""

from typing import Literal

from treestill._assess.importance import importances
from treestill._assess.interactions import Interactions
from treestill._assess.metrics import Yardstick
from treestill._assess.refits import Refitter
from treestill._assess.rows import Rows, Stream
from treestill._assess.shapes import Challenger
from treestill._base.arrays import Floats
from treestill._tree.frozen import FrozenTree

_ADDITIVE_TERMS = 40
_MOST_LINEAR_TERMS = 1_000
_FEATURES_TO_PAIR = 20

Name = Literal["cart", "linear", "additive", "interactions"]


class Challengers:
    """Each may use the features that the tree could use, in its splits or in its leaves."""

    def __init__(self, refitter: Refitter, yardstick: Yardstick, rows: Rows) -> None:
        self._refitter, self._yardstick, self._rows = refitter, yardstick, rows
        config = refitter.config
        self._features = None
        if config.split_features is not None and config.leaf_features is not None:
            self._features = list(dict.fromkeys([*config.split_features, *config.leaf_features]))

    def cart(self) -> list[Challenger]:
        leaves = self._yardstick.tree.n_leaves
        tree = self._refitter.other_kind(
            algorithm="cart",
            max_leaves=leaves,
            max_depth=leaves,
            gamma=0.0,
            min_samples_leaf=self._refitter.scaled_leaf_size(len(self._refitter.rows)),
            split_features=self._features,
        )
        return [self._of_tree("cart", "CART with as many leaves as the tree, each a constant", tree)]

    def linear(self) -> list[Challenger]:
        description, features = "One linear model", self._refitter.schema.features
        usable = [feature for feature in features if self._features is None or feature["name"] in self._features]
        terms = sum(len(feature["levels"]) if "levels" in feature else 1 for feature in usable)
        if terms > _MOST_LINEAR_TERMS:
            reason = f"It would have about {terms:,} terms, and one with over {_MOST_LINEAR_TERMS:,} is not fitted."
            unfitted: Challenger = {
                "name": "linear",
                "description": f"{description}.",
                "rows": 0,
                "leaves": None,
                "terms": None,
                "metrics": None,
                "unavailable": dict.fromkeys(("leaves", "terms", "metrics"), reason),
            }
            return [unfitted]
        tree = self._refitter.other_kind(algorithm="slim", max_leaves=1, leaf_features=self._features)
        return [self._of_tree("linear", description, tree)]

    def additive(self) -> list[Challenger]:
        """Return the additive model, and the same with a few pairwise interactions."""
        tree = self._refitter.other_kind(max_leaves=1, max_terms=_ADDITIVE_TERMS, leaf_features=self._features)
        model = Interactions(tree, self._refitter.rows, self._features_to_pair(tree))
        pairs = ", ".join(f"{one} × {other}" for one, other in model.names) or "none, as there is no pair of features"
        terms = tree.measures()["terms"] + model.terms
        description = f"The additive model with pairwise interactions: {pairs}"
        return [
            self._of_tree("additive", "One additive model, with a curve per feature and no interactions", tree),
            self._entry("interactions", description, None, terms, model.predict(self._rows)),
        ]

    def _features_to_pair(self, additive: FrozenTree) -> list[str]:
        """A feature with no effect of its own can still interact, and the tree's splits show such ones."""
        own = self._yardstick.tree
        ranked = importances(additive, self._refitter.rows, self._yardstick.spread)
        names = dict.fromkeys([*own.measures()["split_features"], *(entry["feature"] for entry in ranked)])
        return [name for name in names if self._features is None or name in self._features][:_FEATURES_TO_PAIR]

    def _of_tree(self, name: Name, description: str, tree: FrozenTree) -> Challenger:
        return self._entry(name, description, tree.n_leaves, tree.measures()["terms"], tree.predict(self._rows.columns))

    def _entry(self, name: Name, description: str, leaves: int | None, terms: int, outputs: Floats) -> Challenger:
        rng = Stream.BOOTSTRAP.of(self._refitter.config.seed)
        return {
            "name": name,
            "description": f"{description}.",
            "rows": len(self._refitter.rows),
            "leaves": leaves,
            "terms": terms,
            "metrics": self._yardstick.measure(self._rows.outputs, outputs, rng),
            "unavailable": {} if leaves else {"leaves": "It is not a tree."},
        }
