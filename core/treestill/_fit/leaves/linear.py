"""Leaves that are fitted by least squares, plain or with a ridge."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.design import Design
from treestill._fit.growth.gram import RANK_TOLERANCE
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit, Term

# Rarer levels of one feature share the reference level's coefficient.
_MOST_DUMMIES = 100
# Per row, on standardised columns: from all but constant to all but unpenalised.
_PENALTIES = np.logspace(4, -8, 121)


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


class ConstantLeaf:
    def design(self, sample: Sample, rows: Indices) -> Design:
        return Design(sample, rows, [])

    def fit(self, design: Design) -> LeafFit:
        return design.least_squares()


@dataclass(frozen=True)
class LinearLeaf:
    max_terms: int | None = None

    def design(self, sample: Sample, rows: Indices) -> Design:
        return Design(sample, rows, linear_terms(sample, rows))

    def fit(self, design: Design) -> LeafFit:
        if self.max_terms is None or len(design.kept) - 1 <= self.max_terms:
            return design.least_squares()
        return design.least_squares(select_forward(design, self.max_terms))


def linear_terms(sample: Sample, rows: Indices) -> list[Term]:
    """Each number, a dummy for each level but the commonest, and an indicator wherever values are missing."""
    terms = []
    for column in sample.leaf_columns:
        terms += _dummies(sample, rows, column) if sample.n_levels[column] else [Term(column)]
        if sample.has_missing[column] and np.isnan(sample.x[rows, column]).any():
            terms.append(Term(column, "missing"))
    return terms


def numbers_with_more_values(sample: Sample, rows: Indices, count: int) -> dict[int, Floats]:
    """Return the sorted values of each numeric leaf column that has more than `count` distinct ones."""
    numbers = {}
    for column in sample.leaf_columns:
        if not sample.n_levels[column]:
            values = sample.x[rows, column]
            ordered = np.sort(values[~np.isnan(values)])
            if np.count_nonzero(ordered[1:] != ordered[:-1]) >= count:
                numbers[column] = ordered
    return numbers


def select_forward(design: Design, most_terms: int) -> Indices:
    """Return the intercept and up to `most_terms` design columns, each the best addition to those before it."""
    gram, width = design.gram.copy(), design.width
    floors = RANK_TOLERANCE * design.gram.diagonal()[:width]
    chosen = [0]
    while len(chosen) <= most_terms:
        pivot = gram[chosen[-1]].copy()
        gram -= np.outer(pivot, pivot / pivot[chosen[-1]])
        remaining = gram.diagonal()[:width]
        gains = (gram[:width, width:] ** 2).sum(axis=1) / np.where(remaining > floors, remaining, np.inf)
        if gains.max() <= 0:
            break
        chosen.append(int(np.argmax(gains >= gains.max() * (1 - 1e-9))))
    return np.sort(chosen)


def _dummies(sample: Sample, rows: Indices, column: int) -> list[Term]:
    codes = sample.x[rows, column]
    counts = np.bincount(codes[codes >= 0].astype(np.int64), minlength=1)
    commonest_first = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return [Term(column, "in", levels=(code,)) for code in sorted(commonest_first[1 : 1 + _MOST_DUMMIES].tolist())]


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
