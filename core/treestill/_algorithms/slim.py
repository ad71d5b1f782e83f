"""SLIM: the split that most lowers the SSE, for as long as gains keep up with the parent's."""

from collections.abc import Sequence

from treestill._algorithms.base import ModelBased
from treestill._growth.design import Design
from treestill._growth.node import Cut, Node
from treestill._growth.screening import shortlist
from treestill._growth.search import best_cut

_QUANTILES = 100
# Up to this size, trying every distinct value costs no more than trying the quantiles.
_ROWS_SEARCHED_IN_FULL = 2000


class Slim(ModelBased):
    def split(self, node: Node, design: Design) -> Cut | str:
        if node.n_real <= 2 * self.least:
            return "min_samples_leaf"
        if self.config.r2_stop < 1 and 1 - node.fit.sse / design.total >= self.config.r2_stop:
            return "r2_stop"
        cut = self.choose_cut(node, design)
        if cut is None:
            return "no_admissible_split"
        node.evidence["gain"] = cut.gain
        bar = node.parent.cut.gain if node.parent and node.parent.cut else design.sse
        return cut if cut.gain > 0 and cut.gain >= self.config.gamma * bar else "gamma"

    def choose_cut(self, node: Node, design: Design) -> Cut | None:
        finalists = shortlist(design, self.sample.split_columns)
        others = [column for column in self.sample.split_columns if column not in finalists]
        return self.search(design, finalists) or self.search(design, others)

    def search(self, design: Design, columns: Sequence[int]) -> Cut | None:
        quantiles = _QUANTILES if len(design.rows) > _ROWS_SEARCHED_IN_FULL else None
        return best_cut(design, columns, self.least_rows(design), quantiles)
