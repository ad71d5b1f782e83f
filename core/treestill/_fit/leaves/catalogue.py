"""The leaf models by name."""

from collections.abc import Callable

from treestill._base.config import Config
from treestill._fit.leaves.base import LeafModel, term_budget
from treestill._fit.leaves.lasso import LassoLeaf, PolynomialLeaf
from treestill._fit.leaves.linear import ConstantLeaf, LinearLeaf, RidgeLeaf
from treestill._fit.leaves.sparse.leaf import SparseLeaf
from treestill._fit.leaves.splines import GamLeaf, SplineLeaf

_WITH_TERMS: dict[str | None, Callable[[int | None], LeafModel]] = {
    "linear": LinearLeaf,
    "ridge": RidgeLeaf,
    "lasso": LassoLeaf,
    "polynomial": PolynomialLeaf,
    "spline": SplineLeaf,
    "gam": GamLeaf,
    "sparse": SparseLeaf,
}


def leaf_model(config: Config) -> LeafModel:
    """Return the leaf model that a resolved config names."""
    return ConstantLeaf() if config.leaf == "constant" else _WITH_TERMS[config.leaf](term_budget(config))
