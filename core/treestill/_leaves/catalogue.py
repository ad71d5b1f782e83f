"""The leaf models by name."""

from treestill._config import Config
from treestill._leaves.base import LeafModel
from treestill._leaves.linear import ConstantLeaf, LinearLeaf


def leaf_model(config: Config) -> LeafModel:
    """Return the leaf model that a resolved config names."""
    return ConstantLeaf() if config.leaf == "constant" else LinearLeaf(config.max_terms)
