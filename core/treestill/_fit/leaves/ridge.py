"""Linear leaves with a squared penalty, as strong as BIC prefers."""

from dataclasses import dataclass

import numpy as np

from treestill._fit.growth.design import Design
from treestill._fit.growth.terms import LeafFit
from treestill._fit.leaves.linear import LinearLeaf, select_forward
from treestill._fit.leaves.standardised import Standardised, usable_terms

# Per row, on standardised columns: from all but constant to all but unpenalised.
_PENALTIES = np.logspace(4, -8, 121)


@dataclass(frozen=True)
class RidgeLeaf(LinearLeaf):
    def fit(self, design: Design) -> LeafFit:
        columns = usable_terms(design)
        if self.max_terms is not None and len(columns) > self.max_terms:
            columns = select_forward(design, self.max_terms)[1:] - 1
        if not len(columns) or design.total <= 0:
            return design.least_squares(design.kept[:1])
        problem = Standardised.of(design, columns)
        sizes, axes = np.linalg.eigh(problem.gram)
        sizes, pulls = np.maximum(sizes, 0.0), axes.T @ problem.products
        inverse = 1 / (sizes + _PENALTIES[:, None])
        df = inverse @ sizes
        explained = (inverse * (2 - sizes * inverse)) @ (pulls**2).sum(axis=1)
        best = problem.bic(explained, df).argmin()
        return problem.leaf(axes @ (inverse[best, :, None] * pulls), df[best])
