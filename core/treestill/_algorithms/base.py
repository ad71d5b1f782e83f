"""What the strategies share: fit the leaf model in each node, and split no node that it fits exactly."""

from abc import ABC, abstractmethod

from treestill._config import Config
from treestill._growth.design import Design
from treestill._growth.node import Cut, Node
from treestill._growth.sample import Sample
from treestill._growth.terms import LeafFit
from treestill._leaves.base import LeafModel, term_budget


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
        return "exact_fit" if node.design.is_exact else self.split(node, node.design)

    @abstractmethod
    def split(self, node: Node, design: Design) -> Cut | str:
        """Return the split of a node that has error left, or the reason to stop."""

    def basis_to_search(self, design: Design, fit: LeafFit) -> Design:
        """Return the node's whole basis, or just the leaf's terms if no leaf could use it all.

        Otherwise the search would take for explained what the leaves have to leave out.
        """
        budget, rank = term_budget(self.config), len(design.kept)
        if (budget is None or rank - 1 <= budget) and 2 * rank <= len(design.rows):
            return design
        used = [term for term, coef in zip(fit.terms, fit.coef, strict=True) if coef.any()]
        return design if len(used) == rank - 1 else Design(self.sample, design.rows, used, fit.fill)
