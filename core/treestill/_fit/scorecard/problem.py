"""One least-squares problem, summed leaf by leaf. Trees that share a leaf share its sums."""

import copy
from dataclasses import dataclass

import numpy as np

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.node import Cut
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import Term
from treestill._fit.leaves.sparse.candidates import Candidates
from treestill._fit.leaves.sparse.products import squared_norms, term_products
from treestill._fit.scorecard.card import Card, centred_values, write_centred
from treestill._fit.scorecard.cell_sums import candidate_products
from treestill._fit.tuning.losses import Quadratic

Place = frozenset[tuple[Cut, str]]


def place_of(card: Card, path: str) -> Place:
    """Name a node's rows by the turns that lead to it, in whatever order."""
    return frozenset((card.cuts[path[:depth]], side) for depth, side in enumerate(path))


class Problem:
    def __init__(self, sample: Sample, candidates: Candidates, model: Quadratic) -> None:
        self.sample, self.candidates, self.model = sample, candidates, model
        first, weight = model.target[0], model.weight
        self.centre = first + weight @ (model.target - first) / weight.sum()  # exact for a constant
        self.target = model.target - self.centre
        self.total = float((weight @ self.target**2).sum())
        self.effective_rows = _effective_rows(weight)
        self.cut_above: list[int] = []  # the columns of the splits that led to these rows
        self._rows: dict[Place, Indices] = {frozenset(): sample.all_rows}
        self._regions: dict[Place, Region] = {}

    def rows(self, card: Card, path: str) -> Indices:
        if (place := place_of(card, path)) not in self._rows:
            above, cut = self.rows(card, path[:-1]), card.cuts[path[:-1]]
            self._rows[place] = above[cut.goes_left(self.sample.x[above, cut.column]) == (path[-1] == "l")]
        return self._rows[place]

    def region(self, card: Card, leaf: str) -> "Region":
        if (place := place_of(card, leaf)) not in self._regions:
            self._regions[place] = Region(self, self.rows(card, leaf))
        return self._regions[place]

    def within(self, card: Card, leaf: str) -> "Problem":
        """Return the problem of one leaf's rows, for a card without cuts."""
        part, region = copy.copy(self), self.region(card, leaf)
        part._regions = {frozenset(): region}  # noqa: SLF001
        part.cut_above = card.cut_above(leaf)
        part.total = float((region.weight @ region.target**2).sum())
        part.effective_rows = _effective_rows(region.weight)
        return part

    def forget_all_but(self, card: Card) -> None:
        places = {place_of(card, path) for path in card.paths}
        self._rows = {place: rows for place, rows in self._rows.items() if place in places}
        self._regions = {place: region for place, region in self._regions.items() if place in places}


def _effective_rows(weight: Floats) -> float:
    return 1 / float(np.square(weight / weight.sum()).sum())


@dataclass(frozen=True)
class _Totals:
    """By candidate: its weighted sum, its sum of squares, and its (targets, candidates) products with the targets."""

    sums: Floats
    norms: Floats
    pull: Floats
    above: Floats  # the rows above its knot


class Region:
    """The rows of one leaf. Each sum is made when it is first asked for."""

    def __init__(self, problem: Problem, rows: Indices) -> None:
        self._x, self._candidates, self.rows = problem.sample.x, problem.candidates, rows
        self.weight, self.target = problem.model.weight[rows], problem.target.take(rows, axis=0)
        self.choices: dict[object, Card] = {}  # made for these rows alone
        self._cells: tuple[Indices, Floats] | None = None
        self._totals: _Totals | None = None
        self._gram: Floats | None = None
        self._places: dict[Term, int] = {}
        self._products: dict[Term, Floats] = {}

    def gram(self, terms: list[Term]) -> Floats:
        """Return the Gram sum of the constant, the terms and the targets."""
        if self._gram is None or not all(term in self._places for term in terms):
            matrix = np.empty((len(self.rows), 1 + self.target.shape[1] + len(terms)))
            matrix[:, 0], matrix[:, 1 : 1 + self.target.shape[1]] = 1.0, self.target
            write_centred(terms, self._candidates.fill, self._x, self.rows, matrix)
            matrix *= np.sqrt(self.weight)[:, None]
            self._gram = matrix.T @ matrix
            self._places = {term: 1 + self.target.shape[1] + index for index, term in enumerate(terms)}
        places = [0, *(self._places[term] for term in terms), *range(1, 1 + self.target.shape[1])]
        return self._gram.take(places, axis=0).take(places, axis=1)

    def totals(self) -> _Totals:
        if self._totals is None:
            sums = self._with_candidates(np.column_stack([np.ones(len(self.rows)), self.target]))
            norms = squared_norms(self._candidates.layout, *self._own_cells(), self.weight)
            self._totals = _Totals(sums[0], norms, sums[1:], self._candidates.rows_above(self._own_cells()[0]))
        return self._totals

    def products(self, terms: list[Term]) -> Floats:
        """Return the (terms, candidates) inner products."""
        new = [term for term in dict.fromkeys(terms) if term not in self._products]
        if len(new) == 1:
            layout, members = self._candidates.layout, self._candidates.members(new[0])
            found = term_products(layout, *self._own_cells(), *members, self.weight, self.target)[0]
            self._products[new[0]] = found[: self._candidates.count]
        elif new:
            self._products.update(zip(new, self._with_candidates(self._values(new)), strict=True))
        return np.array([self._products[term] for term in terms]).reshape(len(terms), self._candidates.count)

    def _values(self, terms: list[Term]) -> Floats:
        return centred_values(terms, self._candidates.fill, self._x, self.rows)

    def _own_cells(self) -> tuple[Indices, Floats]:
        if self._cells is None:
            self._cells = self._candidates.cells.take(self.rows, 0), self._candidates.values.take(self.rows, 0)
        return self._cells

    def _with_candidates(self, matrix: Floats) -> Floats:
        matrix *= self.weight[:, None]
        return np.ascontiguousarray(candidate_products(self._candidates.layout, *self._own_cells(), matrix).T)
