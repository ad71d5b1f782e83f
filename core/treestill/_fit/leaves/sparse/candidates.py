"""The terms that a sparse leaf may choose from, and the cells into which their knots cut the rows."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import njit

from treestill._base.arrays import Floats, Indices
from treestill._fit.growth.decimals import shortest_decimal, threshold_between
from treestill._fit.growth.sample import Sample
from treestill._fit.growth.terms import Term
from treestill._tree.document import Basis

# Moving one knot may add this share to the leaf's error.
SLACK = 3e-4
NUMBER, LEVELS, GAPS = range(3)
_ROWS_PER_KNOT = 16
# A knot with fewer rows beyond it would only patch those rows, with a huge coefficient.
_LEAST_ROWS_BEYOND = 4


def reading_order(term: Term) -> tuple[int, bool, bool, float, str, tuple[int, ...]]:
    return term.column, term.basis == "missing", term.basis != "linear", term.knot, term.basis, term.levels


def filled(values: Floats, fill: float) -> Floats:
    return np.where(np.isnan(values), fill, values)


def short_knot(term: Term, values: Floats, reach: float) -> float:
    low, high = values[values <= term.knot], values[values > term.knot]
    if term.basis == "step":
        return threshold_between(float(low.max()), float(high.min())) if len(low) and len(high) else term.knot
    # At least as far as float32 rounds, but never so far that the hinge would vanish or become a line.
    reach = min(max(reach, 1e-7 * abs(term.knot)), np.abs(np.array([values.min(), values.max()]) - term.knot).min() / 4)
    found = shortest_decimal(term.knot - reach, term.knot + reach, term.knot)
    return term.knot if found is None else found


_KNOTTED: tuple[Basis, ...] = ("above", "below", "step")


class Layout(NamedTuple):
    """A group is one feature's numbers, its levels, or its gaps.

    A number with m knots has m + 1 cells, and the candidates: linear, then m of each of `_KNOTTED`.
    The other groups have one candidate per cell, but for the last cell, which holds the remaining rows.
    """

    kinds: Indices  # (groups,)
    columns: Indices  # (groups,)
    first_cell: Indices  # (groups + 1,)
    first_candidate: Indices  # (groups + 1,)
    knots: Floats  # (cells,): each cell's upper edge, less the feature's centre


class Candidates:
    """The candidates of one node. `sample` holds just that node's rows, and `known` terms are among them."""

    def __init__(self, sample: Sample, knots_per_feature: int, known: Sequence[Term] = ()) -> None:
        x, n_levels = sample.x, sample.n_levels
        spread = np.sort(x[:: 1 + len(x) // (_ROWS_PER_KNOT * knots_per_feature)].T)
        self.fill: dict[int, float] = {}
        self._groups: dict[tuple[int, int], int] = {}
        self._knots: list[Floats] = []
        known_knots = defaultdict(list)
        for term in known:
            if term.basis in _KNOTTED:
                known_knots[term.column].append(term.knot)
        for column in sample.leaf_columns:
            if n_levels[column]:
                self._add_group(LEVELS, column, np.zeros(n_levels[column]))
            else:
                extra = np.array(known_knots[column], dtype=np.float64)
                self.fill[column], knots = _choose_knots(spread[column], knots_per_feature, extra)
                self._add_group(NUMBER, column, knots)
            if sample.has_missing[column]:
                self._add_group(GAPS, column, np.zeros(1))

        kinds, columns = np.array(list(self._groups), dtype=np.int64).reshape(-1, 2).T.copy()
        self._centres = np.array([self.fill[column] if kind == NUMBER else 0.0 for kind, column in self._groups])
        sizes = np.array([len(knots) for knots in self._knots], dtype=np.int64)
        first_cell = np.concatenate([[0], np.cumsum(sizes + 1)])
        edges = np.full(first_cell[-1], np.inf)
        for first, knots, centre in zip(first_cell, self._knots, self._centres, strict=False):
            edges[first : first + len(knots)] = knots - centre
        first_candidate = np.concatenate([[0], np.cumsum(np.where(kinds == NUMBER, 1 + 3 * sizes, sizes))])
        self.layout = Layout(kinds, columns, first_cell, first_candidate, edges)
        self.count = int(first_candidate[-1])
        self.is_knotted = np.repeat(1.0 * (kinds == NUMBER), np.diff(first_candidate))
        self.is_knotted[first_candidate[:-1]] = 0.0
        self.cells, self.values = _assign_cells(self.layout, x, self._centres)

    def group(self, term: Term) -> int:
        return self._groups[GAPS if term.basis == "missing" else LEVELS if term.basis == "in" else NUMBER, term.column]

    def rows_above(self, cells: Indices) -> Floats:
        """Return, for each candidate with a knot, how many of these rows lie above it."""
        first, counts = self.layout.first_cell, np.bincount(cells.ravel(), minlength=len(self.layout.knots))
        groups = np.repeat(np.arange(len(self._knots)), np.diff(self.layout.first_candidate))
        knots = (np.arange(self.count) - self.layout.first_candidate[groups] - 1) % np.maximum(
            np.diff(first)[groups] - 1, 1
        )
        return (groups + 1.0) * len(cells) - np.cumsum(counts)[first[groups] + knots]

    @cached_property
    def all_rows_above(self) -> Floats:
        return self.rows_above(self.cells)

    def knot(self, group: int, cell: int) -> float:
        """Return the upper edge of one of a number's cells."""
        return float(self._knots[group][cell])

    def members(self, term: Term) -> tuple[int, Indices]:
        """Return a term's group, and the candidates that add up to it."""
        group = self.group(term)
        first, knots = int(self.layout.first_candidate[group]), self._knots[group]
        if term.basis in _KNOTTED:
            first += 1 + _KNOTTED.index(term.basis) * len(knots) + int(knots.searchsorted(term.knot))
        return group, np.array([first + code for code in term.levels or (0,)])

    def term(self, group: int, members: Indices) -> Term:
        """The inverse of `members`."""
        kind, column = self.layout.kinds[group], int(self.layout.columns[group])
        offsets = sorted((members - self.layout.first_candidate[group]).tolist())
        if kind != NUMBER:
            return Term(column, "missing") if kind == GAPS else Term(column, "in", levels=tuple(offsets))
        if not offsets[0]:
            return Term(column)
        basis, knot = divmod(offsets[0] - 1, len(self._knots[group]))
        return Term(column, _KNOTTED[basis], self.knot(group, knot))

    def _add_group(self, kind: int, column: int, knots: Floats) -> None:
        self._groups[kind, column] = len(self._knots)
        self._knots.append(knots)


@njit(cache=True, nogil=True)
def _choose_knots(ordered: Floats, most: int, extra: Floats) -> tuple[float, Floats]:
    """Return the median, and ascending knots: every value if there are few, else quantiles, denser in the tails."""
    given, distinct = 0, 0
    while given < len(ordered) and not np.isnan(ordered[given]):
        distinct += given == 0 or ordered[given] != ordered[given - 1]
        given += 1
    knots, count = np.empty(most + len(extra)), 0
    for index in range(len(extra) + (given if distinct <= most else most)):
        if index < len(extra):
            knot = extra[index]
        else:
            position = index - len(extra)
            if distinct > most:
                share = (position + 0.5) / most
                position = int(given * (share + 0.5 - 0.5 * np.cos(np.pi * share)) / 2)
                position = min(max(position, _LEAST_ROWS_BEYOND), given - 1 - _LEAST_ROWS_BEYOND)
            knot = ordered[position]
        place = count
        while place and knots[place - 1] > knot:
            place -= 1
        if not place or knots[place - 1] != knot:
            for later in range(count, place, -1):
                knots[later] = knots[later - 1]
            knots[place] = knot
            count += 1
    return ordered[given // 2] if given else 0.0, knots[:count]


@njit(cache=True, nogil=True)
def _assign_cells(layout: Layout, x: Floats, centres: Floats) -> tuple[Indices, Floats]:
    """Return each row's cell and centred value in each group. A missing number sits at the centre."""
    rows, groups = len(x), len(centres)
    cells, values = np.empty((rows, groups), dtype=np.uint32), np.zeros((rows, groups))
    block, below = np.empty(256), np.empty(256, dtype=np.int64)
    for start in range(0, rows, len(block)):
        count = min(len(block), rows - start)
        for group in range(groups):
            kind, first, last = layout.kinds[group], layout.first_cell[group], layout.first_cell[group + 1] - 1
            for i in range(count):
                block[i], below[i] = x[start + i, layout.columns[group]], first
            if kind == NUMBER:
                for i in range(count):
                    block[i] = 0.0 if np.isnan(block[i]) else block[i] - centres[group]
                    values[start + i, group] = block[i]
                for cell in range(first, last):
                    edge = layout.knots[cell]
                    for i in range(count):
                        below[i] += block[i] > edge
            else:
                for i in range(count):
                    if kind == GAPS:
                        below[i] += not np.isnan(block[i])
                    else:
                        below[i] = first + int(block[i]) if block[i] >= 0 else last
            for i in range(count):
                cells[start + i, group] = below[i]
    return cells, values
