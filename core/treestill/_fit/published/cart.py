"""CART: constant leaves, and the split that most lowers the squared error, which for classes is the Gini index."""

from treestill._fit.growth.design import Design
from treestill._fit.growth.node import Cut, Node
from treestill._fit.growth.search import best_cut
from treestill._fit.strategy import ModelBased

# A gain below this share of the node's error is rounding noise.
LEAST_GAIN = 1e-12


class Cart(ModelBased):
    def split(self, node: Node, design: Design) -> Cut | str:
        cut = best_cut(design, self.sample.split_columns, self.least)
        if cut is None:
            return "no_admissible_split"
        return cut if cut.gain > LEAST_GAIN * design.sse else "no_gain"
