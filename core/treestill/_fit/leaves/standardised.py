"""A node's least-squares problem on centred, standardised columns: what a penalty applies to."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.design import Design
from treestill._fit.growth.gram import RANK_TOLERANCE
from treestill._fit.growth.terms import LeafFit


@dataclass(frozen=True)
class Standardised:
    """Means over the node's rows: `gram` of column × column, which is 1 on the diagonal, `products` of column × target.

    `to_terms` turns coefficients on these columns into coefficients on the design's terms.
    """

    design: Design
    columns: Indices
    gram: Floats
    products: Floats
    to_terms: Floats

    @classmethod
    def of(cls, design: Design, columns: Indices, mix: Floats | None = None) -> Self:
        """Take the terms at `columns`, or the blends of terms in those columns of the (terms, terms) `mix`."""
        centred = centred_gram(design)
        terms = len(design.terms)
        blends = (np.eye(terms) if mix is None else mix)[:, columns]
        gram = centred[np.ix_(columns, columns)] if mix is None else blends.T @ centred[:terms, :terms] @ blends
        scale = np.sqrt(gram.diagonal())
        to_terms = blends / scale
        return cls(design, columns, gram / np.outer(scale, scale), to_terms.T @ centred[:terms, terms:], to_terms)

    @property
    def n(self) -> int:
        return len(self.design.rows)

    @property
    def variance(self) -> float:
        return self.design.total / self.design.gram[0, 0]

    def bic(self, explained: Floats, df: Floats) -> Floats:
        """Return the BIC of fits that explain these parts of `variance`.

        With nearly as many slopes as rows the error tends to 0 and would always win, so those fits are ruled out.
        """
        unexplained = np.maximum(1 - explained / self.variance, np.finfo(float).eps)
        return np.where(2 * df <= self.n, self.n * np.log(unexplained) + df * np.log(self.n), np.inf)

    def leaf(self, coef: Floats, slopes_df: float) -> LeafFit:
        """Return the leaf with these (columns, scores) coefficients, and the intercept that goes with them."""
        design, slopes = self.design, self.to_terms @ coef
        sums = design.gram[0] / design.gram[0, 0]
        intercept = sums[design.width :] - sums[1 : design.width] @ slopes
        return design.leaf(np.vstack([intercept, slopes]), 1 + slopes_df)


def centred_gram(design: Design) -> Floats:
    """Return the covariances of the terms and the targets."""
    means = design.gram / design.gram[0, 0]
    return means[1:, 1:] - np.outer(means[0, 1:], means[0, 1:])


def usable_terms(design: Design) -> Indices:
    """Return the terms that depend on no earlier ones; with too few rows to tell, all that are not constant."""
    if 2 * len(design.kept) <= len(design.rows):
        return design.kept[1:] - 1
    terms = len(design.terms)
    squares = design.gram.diagonal()[1 : 1 + terms] / design.gram[0, 0]
    return np.flatnonzero(centred_gram(design).diagonal()[:terms] > RANK_TOLERANCE * squares)
