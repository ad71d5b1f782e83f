"""Constant and linear leaves, fitted by least squares."""

from dataclasses import dataclass

import numpy as np

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.design import Design
from treestill._fit.growth.gram import RANK_TOLERANCE
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import LeafFit, Term

# Rarer levels of one feature share the reference level's coefficient.
_MOST_DUMMIES = 100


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
