"""The published algorithms by name."""

from treestill._algorithms.cart import Cart
from treestill._algorithms.slim import Slim
from treestill._config import Config
from treestill._growth.grower import Progress, grow
from treestill._growth.node import Node
from treestill._growth.sample import Sample
from treestill._leaves.catalogue import leaf_model


def grow_published(sample: Sample, config: Config, progress: Progress) -> Node:
    """Grow, and where the algorithm says so prune, the tree that a resolved config names."""
    strategy = Cart if config.algorithm == "cart" else Slim
    return grow(sample, strategy(sample, leaf_model(config), config), config, progress)
