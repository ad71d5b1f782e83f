"""What the strategies share: fit the leaf model in each node, and split no node that it fits exactly."""

import math
from abc import ABC, abstractmethod

from treestill._base.config import Config
from treestill._fit.growth.design import Design
from treestill._fit.growth.node import Cut, Node
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit
from treestill._fit.leaves.base import LeafModel, term_budget

# A least-squares fit with about as many columns as rows passes through them all, and is wild in between.
_ROWS_PER_COLUMN = 2
_WIDE_MODEL = 32


class ModelBased(ABC):
    def __init__(self, sample: Sample, leaf: LeafModel, config: Config) -> None:
        self.sample, self.leaf, self.config = sample, leaf, config
        self.least = config.min_samples_leaf or 1

    def fit(self, node: Node) -> None:
        design = self.leaf.design(self.sample, node.rows)
        node.fit = self.leaf.fit(design)
        node.design = self.basis_to_search(design, node.fit)

    def propose(self, node: Node) -> Cut | str:
        assert node.design is not None
        if node.design.is_exact:
            return "exact_fit"
        return "too_few_rows_for_model" if self._too_wide_to_split(node.design) else self.split(node, node.design)

    @abstractmethod
    def split(self, node: Node, design: Design) -> Cut | str:
        """Return the split of a node that has error left, or the reason to stop."""

    def least_rows(self, design: Design) -> int:
        """Return the fewest real rows that a side may have: more than `min_samples_leaf` under a wide model."""
        # Hinges do not count, since a smaller node takes fewer.
        columns = min(len(design.kept), 1 + sum(term.basis != "above" for term in design.terms))
        real_share = self.sample.count_real(design.rows) / len(design.rows)
        return max(self.least, math.ceil(_ROWS_PER_COLUMN * columns * real_share) if columns > _WIDE_MODEL else 0)

    def _too_wide_to_split(self, design: Design) -> bool:
        return self.sample.count_real(design.rows) < 2 * self.least_rows(design)

    def basis_to_search(self, design: Design, fit: LeafFit) -> Design:
        """Return the node's whole basis, or just the leaf's terms if no leaf could use it all.

        Otherwise the search would take for explained what the leaves have to leave out.
        """
        budget, rank = term_budget(self.config), len(design.kept)
        if self.sample.count_real(design.rows) < 2 * self.least:
            return design  # no split will be searched for
        rows_enough = _ROWS_PER_COLUMN * rank <= len(design.rows) and not self._too_wide_to_split(design)
        if rows_enough and (budget is None or rank - 1 <= budget):
            return design
        used = [term for term, coef in zip(fit.terms, fit.coef, strict=True) if coef.any()]
        return design if len(used) == rank - 1 else Design(self.sample, design.rows, used, fit.fill)
