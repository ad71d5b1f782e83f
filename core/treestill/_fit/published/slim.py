"""SLIM: the split that most lowers the SSE, for as long as gains keep up with the parent's."""

import math
from collections.abc import Sequence

from treestill._base.config import Config
from treestill._fit.growth.design import Design
from treestill._fit.growth.node import Cut, Node, Sums
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.screening import MOST_ROWS_UNSAMPLED, needs_screening, shortlist, thinned
from treestill._fit.growth.search import best_cut
from treestill._fit.growth.streamed import StreamedDesign
from treestill._fit.leaves.base import LeafModel
from treestill._fit.leaves.linear import LinearLeaf, linear_terms
from treestill._fit.strategy import ModelBased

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
        columns = self.sample.split_columns
        finalists = self._finalists(design) if needs_screening(design, columns) else columns
        return self.search(design, finalists) or self.search(design, [j for j in columns if j not in finalists])

    def _finalists(self, design: Design) -> Sequence[int]:
        """Return the columns to search on all rows: a shortlist or, if it was made on a sample, its winner there."""
        sampled = thinned(design)
        leaders = shortlist(sampled, self.sample.split_columns)
        if sampled is design or len(leaders) == 1:
            return leaders
        least = math.ceil(self.least_rows(design) * len(sampled.rows) / len(design.rows))
        winner = best_cut(sampled, leaders, least, _QUANTILES)
        return [winner.column] if winner else leaders

    def search(self, design: Design, columns: Sequence[int]) -> Cut | None:
        quantiles = _QUANTILES if len(design.rows) > _ROWS_SEARCHED_IN_FULL else None
        return best_cut(design, columns, self.least_rows(design), quantiles)


class StreamingSlim(Slim):
    """The same trees. With linear leaves on a table of plain numbers, a large node is never held as a matrix."""

    def __init__(self, sample: Sample, leaf: LeafModel, config: Config) -> None:
        super().__init__(sample, leaf, config)
        used = {*sample.split_columns, *sample.leaf_columns}
        self._streams = leaf == LinearLeaf() and not any(sample.n_levels[j] or sample.has_missing[j] for j in used)

    def fit(self, node: Node) -> None:
        if self._streams and len(node.rows) > MOST_ROWS_UNSAMPLED:
            design = StreamedDesign(self.sample, node.rows, linear_terms(self.sample, node.rows), _inherited(node))
            if design.is_sound and self.basis_to_search(design, fit := design.least_squares()) is design:
                node.fit, node.design = fit, design
                return
        super().fit(node)

    def search(self, design: Design, columns: Sequence[int]) -> Cut | None:
        if not isinstance(design, StreamedDesign):
            return super().search(design, columns)
        return design.best_cut(columns, self.least_rows(design), _QUANTILES)


def _inherited(node: Node) -> Sums | None:
    parent = node.parent
    if parent and parent.children and parent.cut and parent.cut.sums:
        return parent.cut.sums[parent.children.index(node)]
    return None
